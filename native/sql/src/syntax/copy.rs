//! Parses `COPY` in both DataFusion's syntax and DuckDB's. The host validates the options.

use datafusion::sql::{
    parser::DFParser,
    sqlparser::{
        ast::{Ident, ObjectName, Query},
        keywords::Keyword,
        parser::{IsOptional, Parser},
        tokenizer::Token,
    },
};
use serde::Serialize;

use crate::failure::PlanResult;

pub struct Copy {
    pub source: CopySource,
    /// Whether it is `COPY … FROM`, in which `source` is the table that gets the rows.
    pub is_import: bool,
    pub location: String,
    pub partition_by: Vec<Ident>,
    pub options: Vec<Setting>,
    pub is_duck_db: bool,
}

pub enum CopySource {
    Table(ObjectName, Vec<Ident>),
    Query(Box<Query>),
}

/// An option of `COPY` or `CREATE EXTERNAL TABLE`: its key, and its value if it has one.
#[derive(Serialize)]
pub struct Setting(pub String, pub Option<String>);

pub fn parse(df_parser: &mut DFParser) -> PlanResult<Copy> {
    let parser = &mut df_parser.parser;
    parser.expect_keyword(Keyword::COPY)?;
    let source = if parser.consume_token(&Token::LParen) {
        let query = parser.parse_query()?;
        parser.expect_token(&Token::RParen)?;
        CopySource::Query(query)
    } else {
        CopySource::Table(
            parser.parse_object_name(false)?,
            parser.parse_parenthesized_column_list(IsOptional::Optional, false)?,
        )
    };
    let is_import = parser.expect_one_of_keywords(&[Keyword::TO, Keyword::FROM])? == Keyword::FROM;
    let next = parser.next_token();
    let Token::SingleQuotedString(location) = next.token else {
        return Ok(parser.expected("a path or URL in single quotes", next)?);
    };

    let mut copy = Copy {
        source,
        is_import,
        location,
        partition_by: Vec::new(),
        options: Vec::new(),
        is_duck_db: false,
    };
    loop {
        let parser = &mut df_parser.parser;
        if parser.parse_keywords(&[Keyword::STORED, Keyword::AS]) {
            copy.options.push(Setting("format".into(), Some(parser.parse_identifier()?.value)));
        } else if parser.parse_keywords(&[Keyword::PARTITIONED, Keyword::BY]) {
            copy.partition_by = columns(parser)?;
        } else if parser.parse_keyword(Keyword::OPTIONS) {
            options(df_parser, &mut copy)?;
        } else if parser.parse_keyword(Keyword::WITH) || parser.peek_token() == Token::LParen {
            copy.is_duck_db = true;
            options(df_parser, &mut copy)?;
        } else {
            return Ok(copy);
        }
    }
}

fn options(df_parser: &mut DFParser, copy: &mut Copy) -> PlanResult<()> {
    df_parser.parser.expect_token(&Token::LParen)?;
    while !df_parser.parser.consume_token(&Token::RParen) {
        let key = df_parser.parse_option_key()?;
        let parser = &mut df_parser.parser;
        if key.eq_ignore_ascii_case("partition_by") {
            copy.partition_by = columns(parser)?;
        } else {
            copy.options.push(Setting(key, value(parser)?));
        }
        if !parser.consume_token(&Token::Comma) && parser.peek_token() != Token::RParen {
            return Ok(parser.expected("a comma or )", parser.peek_token())?);
        }
    }
    Ok(())
}

fn value(parser: &mut Parser) -> PlanResult<Option<String>> {
    if matches!(parser.peek_token().token, Token::Comma | Token::RParen) {
        return Ok(None);
    }
    let next = parser.next_token();
    match next.token {
        Token::Word(word) => Ok(Some(word.value)),
        Token::SingleQuotedString(text)
        | Token::EscapedStringLiteral(text)
        | Token::Number(text, _) => Ok(Some(text)),
        _ => Ok(parser.expected("a word, a string or a number", next)?),
    }
}

fn columns(parser: &mut Parser) -> PlanResult<Vec<Ident>> {
    Ok(match parser.peek_token().token {
        Token::LParen => parser.parse_parenthesized_column_list(IsOptional::Mandatory, false)?,
        _ => vec![parser.parse_identifier()?],
    })
}
