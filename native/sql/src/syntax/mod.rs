//! Parses SQL text into a syntax tree. Parameters are substituted as tokens, never as text.

mod copy;
mod tokens;

pub use copy::{Copy, CopySource, Setting};
use datafusion::sql::{
    parser::{self, DFParserBuilder},
    sqlparser::{
        keywords::Keyword,
        parser::Parser,
        tokenizer::{Span, Token},
    },
};
pub use tokens::{ARROW, DISTINCT, LONG_ARROW, NO_FORMAT, Parameter, WordSpans, split_script};

use crate::failure::{Failure, PlanResult};

const MAX_NESTING: usize = 100;

const VERBS: [&str; 14] = [
    "SELECT", "WITH", "VALUES", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "COPY", "SHOW",
    "DESCRIBE", "EXPLAIN", "FROM", "TRUNCATE",
];

pub struct Parsed {
    /// The statement's first word, in upper case.
    pub verb: String,
    pub statement: Statement,
    pub words: WordSpans,
    /// The text after the first `AS`, which a view saves. `None` if it has parameters other than
    /// identifiers.
    pub definition: Option<String>,
}

pub enum Statement {
    DataFusion(Box<parser::Statement>),
    Copy(Box<Copy>),
}

pub fn parse(sql: &str, parameters: &[Parameter]) -> PlanResult<Parsed> {
    let written = tokens::tokenize(sql)?;
    let (words, definition) =
        (WordSpans::of(&written), tokens::definition(sql, &written, parameters));
    let end = written.last().map_or(Span::empty(), |last| Span::new(last.span.end, last.span.end));
    let tokens = tokens::prepare(written, parameters)?;

    let mut df_parser = DFParserBuilder::new(tokens).with_recursion_limit(MAX_NESTING).build()?;
    while df_parser.parser.consume_token(&Token::SemiColon) {}
    let first = df_parser.parser.peek_token();
    let verb = first.to_string().to_uppercase();
    let mut parse = || {
        let statement = match &first.token {
            Token::EOF => return Err(Failure::invalid("There is no statement.")),
            Token::Word(word) if word.keyword == Keyword::NoKeyword => {
                let failure =
                    Failure::invalid(format!("No statement begins with {:?}.", word.value));
                return Err(failure
                    .at(first.span)
                    .among(&word.value, VERBS.map(String::from).into()));
            }
            Token::Word(word) if word.keyword == Keyword::COPY => {
                Statement::Copy(Box::new(copy::parse(&mut df_parser)?))
            }
            _ => Statement::DataFusion(Box::new(df_parser.parse_statement()?)),
        };
        expect_end(&mut df_parser.parser).map(|()| statement)
    };
    Ok(Parsed { verb, statement: parse().map_err(|failure| failure.at(end))?, words, definition })
}

fn expect_end(parser: &mut Parser) -> PlanResult<()> {
    let has_ended = parser.consume_token(&Token::SemiColon);
    while parser.consume_token(&Token::SemiColon) {}
    match parser.peek_token() {
        next if next.token == Token::EOF => Ok(()),
        next if has_ended => Err(Failure::invalid("A second statement begins here.")
            .with_remedy("run one at a time")
            .at(next.span)),
        next => Ok(parser.expected("the end of the statement", next)?),
    }
}
