//! Requests to the *host*, which is the JavaScript side. `lib/sql/host.ts` answers them.

use std::{fmt, sync::Arc};

use datafusion::arrow::array::StructArray;
use lancewright_base::{Error, Result, types::Field};
use lancewright_bridge::{Callback, FfiBatch, to_json};
use napi_derive::napi;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::oneshot;

use crate::{filter::Filter, syntax::Setting};

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "camelCase")]
pub enum Request<'a> {
    /// Looks up a table or view. The answer is a [`TableLookup`].
    Find {
        name: &'a Name,
        at: Option<&'a AsOf>,
        purpose: Purpose,
    },
    /// Opens files as a table of this statement. The answer is a [`TableInfo`].
    Open {
        files: &'a Files,
        purpose: Purpose,
    },
    /// Lists the catalog. The answer is each namespace with its [`ListedTable`]s.
    List,
    /// Reads a cursor's next batch. The first request for a cursor has `scan`, and opens it.
    Read {
        cursor: u32,
        scan: Option<&'a Scan>,
    },
    Close {
        cursor: u32,
    },
    /// Calls a user-defined function. The request carries a batch of arguments, and the answer a
    /// batch of results.
    Call {
        function: &'a str,
    },
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Name {
    /// The levels of the namespace, which are none for the root.
    pub namespace: Vec<String>,
    pub name: String,
    /// Whether the name was quoted, so that its case must match.
    pub is_exact: bool,
}

/// Files that a statement names by their paths or URLs.
#[derive(Serialize)]
pub struct Files {
    pub locations: Vec<String>,
    /// Without one, the files' names and contents tell the format.
    pub format: Option<String>,
    pub options: Vec<Setting>,
    /// For `COPY … FROM`, the columns to read. Otherwise there are none, and the files tell them.
    pub columns: Vec<Field>,
}

/// Selects a table's version, for `VERSION AS OF` and `TIMESTAMP AS OF`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum AsOf {
    Version(u64),
    Tag(String),
    /// The version that was current at this time, in milliseconds since 1970.
    Time(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Read,
    /// Reading inside a saved view, which sees only the catalog's tables.
    Saved,
    /// Checking a view before it is saved. It must not name a table that only this connection has.
    Saving,
    Write,
    /// Listing for `information_schema`, which skips tables that cannot be opened.
    List,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum TableLookup {
    Table(TableInfo),
    View { sql: String, columns: Vec<String>, is_saved: bool },
    Missing { known: Vec<String> },
}

#[derive(Clone, Debug, Deserialize)]
pub struct TableInfo {
    pub id: u32,
    pub label: String,
    pub fields: Vec<Field>,
    /// Set only for a Lance dataset. Only datasets support filter pushdown, partitioned scans and
    /// row addresses.
    pub size: Option<Size>,
    /// The columns of the primary key.
    #[serde(default)]
    pub key: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Size {
    pub rows: usize,
    pub bytes: usize,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedTable {
    pub name: String,
    pub is_view: bool,
}

/// A request to scan partition number `part` of `parts` of a table.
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

/// Answers one request from the addon. JavaScript calls `resolve` or `reject` exactly once, and
/// keeps the cause of a rejection itself.
#[napi]
pub struct Reply(Option<oneshot::Sender<Answer>>);

#[napi]
impl Reply {
    /// Answers with JSON, with a batch, or with neither.
    #[napi(catch_unwind)]
    pub fn resolve(&mut self, json: Option<String>, rows: Option<FfiBatch>) {
        if let Some(sender) = self.0.take() {
            let _ = sender.send((json, rows.map(|rows| rows.0)));
        }
    }

    #[napi]
    pub fn reject(&mut self) {
        self.0 = None;
    }
}

/// The JavaScript function `(reply, request, rows)` that answers a statement's requests.
#[derive(Clone)]
pub struct Host(pub Arc<Callback<(Reply, String, Option<FfiBatch>)>>);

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

    /// Sends a request at once. The caller may drop the receiver if it needs no answer.
    pub fn send(&self, request: Request, rows: Option<StructArray>) -> oneshot::Receiver<Answer> {
        let ((sender, answer), request) = (oneshot::channel(), to_json(&request));
        self.0.call((Reply(Some(sender)), request, rows.map(FfiBatch)));
        answer
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Host")
    }
}
