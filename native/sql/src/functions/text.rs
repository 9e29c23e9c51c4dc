//! Full-text search without an index. A token is a run of letters and digits.

use std::{borrow::Cow, sync::Arc};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, BooleanArray, FixedSizeListArray, Float64Array},
        datatypes::{DataType, Field, FieldRef, Float64Type},
    },
    common::{Column, Result},
    functions_aggregate::expr_fn::{count, sum},
    functions_nested::expr_fn::{array_element, make_array},
    logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ScalarUDF},
    prelude::{ident, lit, nullif},
};

use super::{Function, is_text, result_if, texts_of};

/// The usual BM25 parameters: `K1` for term frequency saturation, and `B` for length normalisation.
const K1: f64 = 1.2;
const B: f64 = 0.75;

const SCORE: &str = "_score";

pub fn contains_tokens() -> Arc<ScalarUDF> {
    const NAME: &str = "contains_tokens";
    let returns = |arguments: &[FieldRef]| {
        let is_right = arguments.len() == 2 && arguments.iter().all(|field| is_text(field));
        result_if(is_right, DataType::Boolean, NAME, "a text and the tokens that it must all have")
    };
    Function::new(NAME, returns, |arguments, rows| {
        let (texts, queries) = (texts_of(&arguments[0], rows)?, texts_of(&arguments[1], rows)?);
        let contains =
            |(text, query): (Option<&str>, Option<&str>)| {
                let text = text?;
                Some(tokens(query?).all(|wanted| {
                    text.contains(wanted) && tokens(text).any(|token| token == wanted)
                }))
            };
        Ok(Arc::new(texts.iter().zip(&queries).map(contains).collect::<BooleanArray>()) as ArrayRef)
    })
    .shared()
}

/// A case-insensitive search that ranks rows by BM25.
pub struct FullTextSearch {
    terms: Arc<[String]>,
}

impl FullTextSearch {
    pub fn new(query: &str) -> Self {
        let mut terms: Vec<_> = tokens(query).map(|token| folded(token).into_owned()).collect();
        terms.sort_unstable();
        terms.dedup();
        Self { terms: terms.into() }
    }

    pub fn terms(&self) -> usize {
        self.terms.len()
    }

    /// Plans the search: the rows whose `column` has any of the terms, with their scores, best
    /// first. One scan of the column computes the corpus statistics, and a second one scores the
    /// rows.
    pub fn plan(&self, table: LogicalPlan, column: &str) -> Result<LogicalPlan> {
        const COUNTS: &str = "fts counts";
        const CORPUS: &str = "fts corpus";
        let counts = self.counting().call(vec![ident(column)]);
        let item = |index: usize| array_element(ident(COUNTS), lit(index as i64 + 1));
        let with_term = (1..=self.terms.len()).map(|term| count(nullif(item(term), lit(0.0))));
        let totals = [count(ident(COUNTS)), sum(item(0))].into_iter().chain(with_term);
        let totals = LogicalPlanBuilder::from(table.clone())
            .project([counts.clone().alias(COUNTS)])?
            .aggregate(Vec::<Expr>::new(), totals)?;
        let all = make_array(totals.schema().columns().into_iter().map(Expr::Column).collect());

        let columns = table
            .schema()
            .columns()
            .into_iter()
            .filter(|column: &Column| column.name != SCORE)
            .map(Expr::Column);
        let score = scoring().call(vec![counts, ident(CORPUS)]).alias(SCORE);
        totals
            .project([all.alias(CORPUS)])?
            .cross_join(table)?
            .project(columns.chain([score]))?
            .filter(ident(SCORE).gt(lit(0.0)))?
            .sort([ident(SCORE).sort(false, false)])?
            .build()
    }

    /// A function that gives, for each text, its number of tokens followed by the frequency of each
    /// term.
    fn counting(&self) -> Arc<ScalarUDF> {
        let (terms, width) = (self.terms.clone(), self.terms.len() + 1);
        let item = Arc::new(Field::new_list_field(DataType::Float64, true));
        let ty = DataType::FixedSizeList(item.clone(), width as i32);
        let returns = move |arguments: &[FieldRef]| {
            result_if(is_text(&arguments[0]), ty.clone(), "fts", "a column of text")
        };
        Function::new(
            &format!("count_terms[{}]", terms.join(" ")),
            returns,
            move |arguments, rows| {
                let (texts, mut all) = (texts_of(&arguments[0], rows)?, vec![0.0; rows * width]);
                for (text, counts) in texts.iter().zip(all.chunks_exact_mut(width)) {
                    for token in tokens(text.unwrap_or_default()).map(folded) {
                        counts[0] += 1.0;
                        if let Ok(term) = terms.binary_search_by(|term| term.as_str().cmp(&token)) {
                            counts[term + 1] += 1.0;
                        }
                    }
                }
                let all = Arc::new(Float64Array::from(all));
                Ok(Arc::new(FixedSizeListArray::try_new(
                    item.clone(),
                    width as i32,
                    all,
                    texts.nulls().cloned(),
                )?) as ArrayRef)
            },
        )
        .shared()
    }
}

/// The BM25 function. Its arguments are a text's counts, and the corpus statistics repeated in
/// every row.
fn scoring() -> Arc<ScalarUDF> {
    Function::new(
        "bm25",
        |_| Ok(Field::new("", DataType::Float64, true)),
        |arguments, rows| {
            let (counts, totals) = (arguments[0].to_array(rows)?, arguments[1].to_array(rows)?);
            let totals = totals.as_list::<i32>().iter().flatten().next();
            let totals = totals
                .as_ref()
                .map_or(&[][..], |totals| totals.as_primitive::<Float64Type>().values());
            let [texts, tokens, with_term @ ..] = totals else {
                return Ok(Arc::new(Float64Array::new_null(rows)) as ArrayRef);
            };
            let idfs: Vec<_> = with_term
                .iter()
                .map(|with| ((texts - with + 0.5) / (with + 0.5)).ln_1p())
                .collect();

            let counts =
                counts.as_fixed_size_list().values().as_primitive::<Float64Type>().values();
            let scores = counts.chunks_exact(idfs.len() + 1).map(|counts| {
                let damping = K1 * (1.0 - B + B * counts[0] * texts / tokens);
                let found = counts[1..].iter().zip(&idfs).filter(|(count, _)| **count > 0.0);
                found.fold(0.0, |score, (count, idf)| {
                    score + idf * count * (K1 + 1.0) / (count + damping)
                })
            });
            Ok(Arc::new(Float64Array::from_iter_values(scores)))
        },
    )
    .shared()
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|token| !token.is_empty())
}

fn folded(token: &str) -> Cow<'_, str> {
    match token.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) {
        true => token.into(),
        false => token.to_lowercase().into(),
    }
}
