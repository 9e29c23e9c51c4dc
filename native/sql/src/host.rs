//! Questions to JavaScript. `lib/sql/host.ts` answers them.

use std::{fmt, sync::Arc};

use datafusion::arrow::array::StructArray;
use lancewright_base::{Error, Result, types::Field};
use lancewright_bridge::{Callback, Parcel, handle_of, to_json};
use napi_derive::napi;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::oneshot;

use crate::table::Filter;

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "camelCase")]
pub enum Request<'a> {
    /// Answered by a `Found`.
    Find {
        name: &'a Name,
        at: Option<&'a At>,
        purpose: Purpose,
    },
    /// Answered by each schema with its `Listed` tables.
    List,
    /// Answered by the next rows of a scan, which begins with the first such request.
    Read {
        cursor: u32,
        scan: Option<&'a Scan>,
    },
    Close {
        cursor: u32,
    },
    /// Brings the arguments of a user's function, and is answered by its results.
    Call {
        function: &'a str,
    },
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Name {
    /// Below the root.
    pub namespace: Vec<String>,
    pub name: String,
    /// It was quoted, so its case matters.
    pub is_exact: bool,
}

/// An older version.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum At {
    Version(u64),
    Tag(String),
    /// In milliseconds since the epoch.
    Time(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Read,
    /// For a saved view, which sees only the catalog.
    Saved,
    /// For a view that is to be saved, and must not name what only this connection has.
    Saving,
    Write,
    /// For `information_schema`, which passes over what cannot be opened.
    List,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Found {
    Table(Described),
    View { sql: String, columns: Vec<String>, is_saved: bool },
    Missing { known: Vec<String> },
}

#[derive(Clone, Debug, Deserialize)]
pub struct Described {
    pub id: u32,
    pub label: String,
    pub fields: Vec<Field>,
    /// Only a dataset knows its size. It also filters, reads in parts and gives rows' addresses.
    pub size: Option<Size>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Size {
    pub rows: usize,
    pub bytes: usize,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub name: String,
    pub is_view: bool,
}

/// Part number `part` of `parts` of a table's rows.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scan {
    pub table: u32,
    pub columns: Vec<usize>,
    pub with_addresses: bool,
    pub filter: Option<Filter>,
    pub limit: Option<usize>,
    pub part: usize,
    pub parts: usize,
}

type Answer = (Option<String>, Option<StructArray>);

/// How JavaScript answers. It keeps the cause of a failure to itself.
#[napi]
pub struct Reply(Option<oneshot::Sender<Answer>>);

#[napi]
impl Reply {
    #[napi(catch_unwind)]
    pub fn resolve(&mut self, json: Option<String>, rows: Option<Parcel>) {
        if let Some(sender) = self.0.take() {
            let _ = sender.send((json, rows.map(|rows| rows.0)));
        }
    }

    #[napi]
    pub fn reject(&mut self) {
        self.0 = None;
    }
}

/// A function `(reply, request, rows)`.
#[derive(Clone)]
pub struct Host(pub Arc<Callback>);

impl Host {
    pub async fn ask<T: DeserializeOwned>(&self, request: Request<'_>) -> Result<T> {
        let (json, _) = self.send(request, None).await.map_err(|_| Error::closed())?;
        serde_json::from_str(&json.unwrap_or_default()).map_err(Error::internal)
    }

    pub async fn exchange(
        &self,
        request: Request<'_>,
        rows: Option<StructArray>,
    ) -> Result<Option<StructArray>> {
        Ok(self.send(request, rows).await.map_err(|_| Error::closed())?.1)
    }

    /// The request is on its way, whether or not anyone waits for the answer.
    pub fn send(&self, request: Request, rows: Option<StructArray>) -> oneshot::Receiver<Answer> {
        let ((sender, answer), request) = (oneshot::channel(), to_json(&request));
        self.0.call(move |env| {
            Ok(vec![
                handle_of(env, Reply(Some(sender)))?,
                handle_of(env, request)?,
                handle_of(env, rows.map(Parcel))?,
            ])
        });
        answer
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Host")
    }
}
