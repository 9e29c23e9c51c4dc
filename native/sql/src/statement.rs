//! One statement, as JavaScript drives it: `parse`, `plan`, then `next` until the rows end.

use std::sync::Arc;

use futures::{
    StreamExt, TryStreamExt,
    channel::oneshot,
    stream::{self},
};
use lancewright_base::{Error, Result, runtime::lock, types::Field};
use lancewright_bridge::{Callback, FfiBatch, JsStream, guard, promise, to_json};
use napi::{
    Env,
    bindgen_prelude::{FnArgs, Function, PromiseRaw},
};
use napi_derive::napi;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    failure::PlanResult,
    functions::UserFunction,
    host::{Host, Reply},
    plan::{self, Command},
    run::Execution,
    session::{self, Limits},
    syntax::{self, Parameter, Parsed},
};

#[derive(Deserialize)]
struct Job {
    sql: String,
    parameters: Vec<Parameter>,
    functions: Vec<UserFunction>,
    limits: Limits,
}

#[derive(Serialize)]
struct Description {
    command: Command,
    /// The fields of the statement's rows.
    fields: Vec<Field>,
}

/// One SQL statement. Call `parse`, then `plan`, then `next` until the rows end.
#[napi]
pub struct Statement {
    /// The inputs of `plan`, and the channel by which it passes its execution to `rows`. `plan`
    /// takes them.
    unplanned: Option<(Job, FfiBatch, Host, oneshot::Sender<Execution>)>,
    parsed: Arc<std::sync::Mutex<Option<Parsed>>>,
    rows: JsStream<FfiBatch>,
}

#[napi]
impl Statement {
    /// Creates a statement. `job` is JSON with its text, parameters, functions and limits. `values`
    /// is one row, with a column for each parameter that is neither text nor an identifier.
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        job: String,
        values: FfiBatch,
        host: Function<FnArgs<(Reply, String, Option<FfiBatch>)>, ()>,
    ) -> napi::Result<Self> {
        guard(|| {
            let job = serde_json::from_str(&job).map_err(Error::internal)?;
            let (sender, execution) = oneshot::channel::<Execution>();
            let rows = stream::once(execution)
                .map_err(|_| Error::closed())
                .map_ok(Execution::rows)
                .try_flatten();
            Ok(Self {
                unplanned: Some((job, values, Host(Callback::new(env, host)?), sender)),
                parsed: Arc::default(),
                rows: JsStream::new(rows.map_ok(FfiBatch).boxed()),
            })
        })
    }

    /// Parses the statement. Resolves to JSON with its first word and what it may change, or with a
    /// `failure`.
    #[napi(catch_unwind)]
    pub fn parse<'env>(&self, env: &'env Env) -> napi::Result<PromiseRaw<'env, String>> {
        guard(|| {
            let (job, ..) = self.unplanned.as_ref().ok_or_else(Error::closed)?;
            let (sql, parameters, slot) =
                (job.sql.clone(), job.parameters.clone(), self.parsed.clone());
            promise(env, async move {
                outcome(syntax::parse(&sql, &parameters).map(|parsed| {
                    let summary =
                        json!({ "verb": parsed.verb, "changes": plan::changes(&parsed.statement) });
                    *lock(&slot) = Some(parsed);
                    summary
                }))
            })
        })
    }

    /// Plans the parsed statement. Resolves to JSON with its command and the fields of its rows, or
    /// with a `failure`.
    #[napi(catch_unwind)]
    pub fn plan<'env>(&mut self, env: &'env Env) -> napi::Result<PromiseRaw<'env, String>> {
        guard(|| {
            let (unplanned, parsed) = (self.unplanned.take(), lock(&self.parsed).take());
            let ((job, FfiBatch(values), host, sender), parsed) =
                unplanned.zip(parsed).ok_or_else(Error::closed)?;
            let planning = async move {
                let state = session::begin(&job.limits)?;
                let planner = plan::Planner::new(
                    state.clone(),
                    host,
                    job.functions,
                    &values,
                    job.parameters,
                )?;
                let words = parsed.words.clone();
                let planned = async {
                    let (command, rows) = planner.command(parsed).await?;
                    let Some(rows) = rows else {
                        return Ok(Description { command, fields: Vec::new() });
                    };
                    let execution = Execution::new(state, rows, job.limits.memory).await?;
                    let fields = execution.fields.clone();
                    let _ = sender.send(execution);
                    PlanResult::Ok(Description { command, fields })
                };
                planned.await.map_err(|failure| words.locate(failure))
            };
            promise(env, async move { outcome(planning.await) })
        })
    }

    /// Resolves to the next batch of rows, or to null at the end.
    #[napi(catch_unwind)]
    pub fn next<'env>(&self, env: &'env Env) -> napi::Result<PromiseRaw<'env, Option<FfiBatch>>> {
        guard(|| self.rows.next(env, |rows| rows))
    }

    #[napi(catch_unwind)]
    pub fn close(&mut self) -> napi::Result<()> {
        guard(|| {
            self.unplanned = None;
            self.rows.close();
            // Dropping a deep syntax tree recurses, so it is done on the thread pool, whose stacks
            // are large.
            let parsed = self.parsed.clone();
            lancewright_base::runtime::spawn_detached(async move { *lock(&parsed) = None });
            Ok(())
        })
    }
}

fn outcome(result: PlanResult<impl Serialize>) -> Result<String> {
    Ok(match result {
        Ok(value) => to_json(&value),
        Err(failure) => to_json(&json!({ "failure": failure })),
    })
}
