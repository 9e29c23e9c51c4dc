//! Takes the place of `lance-namespace`, which would bring an HTTP client and TLS into the core.
//!
//! `lance-io` can ask a namespace for a store's credentials. The core gives it readers that are
//! already open, and nothing implements this trait, so that code cannot run.

use std::{collections::HashMap, convert::Infallible};

#[async_trait::async_trait]
pub trait LanceNamespace: Send + Sync {
    fn namespace_id(&self) -> String;

    async fn describe_table(
        &self,
        request: models::DescribeTableRequest,
    ) -> Result<Description, Infallible>;
}

pub struct Description {
    pub storage_options: Option<HashMap<String, String>>,
}

pub mod models {
    #[derive(Default)]
    pub struct DescribeTableRequest {
        pub id: Option<Vec<String>>,
        pub vend_credentials: Option<bool>,
    }
}
