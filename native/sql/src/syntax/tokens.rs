//! Prepares a statement's tokens for the parser: binds parameters, rewrites extra syntax, and
//! limits depth.

use std::sync::Arc;

use datafusion::sql::sqlparser::{
    ast::BinaryOperator,
    dialect::GenericDialect,
    keywords::Keyword,
    parser::ParserError,
    tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer},
};
use lancewright_base::Code;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, PlanResult};

/// `sqlparser` gives the JSON arrows lower precedence than `=`. So `a -> b` is rewritten to `a AT
/// TIME ZONE "->"(b)`, which has the right precedence, and is restored in the syntax tree.
pub const ARROW: &str = "->";
pub const LONG_ARROW: &str = "->>";

/// `sqlparser` lets `IS DISTINCT FROM` take all that follows, even `AND` and `OR`. So it is
/// rewritten to the operator `!~~*`, and restored in the syntax tree. A real `!~~*` is rewritten to
/// `NOT ILIKE`.
pub const DISTINCT: (Token, BinaryOperator) =
    (Token::ExclamationMarkDoubleTildeAsterisk, BinaryOperator::PGNotILikeMatch);

/// DataFusion requires `STORED AS` of an external table, so one without it is given this format.
pub const NO_FORMAT: &str = "?";

/// The limit on a chain of operators. The syntax tree is as deep as the chain is long, and the code
/// that walks it recurses.
const MAX_CHAIN_TOKENS: usize = 4_000;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Parameter {
    /// An identifier, as its dot-separated parts.
    Identifier(Vec<String>),
    /// A string. It becomes a literal, because many places in SQL accept nothing else.
    Text(String),
    /// Any other value, held in the column `name` of the row of values. An integer also has its
    /// `digits`, for places that need a literal.
    Value { name: String, digits: Option<String> },
}

/// The position of each word in a statement, to locate errors for which DataFusion gives no
/// position.
#[derive(Clone)]
pub struct WordSpans(Arc<[(String, Span)]>);

impl WordSpans {
    pub fn of(tokens: &[TokenWithSpan]) -> Self {
        let words = tokens.iter().filter_map(|token| match &token.token {
            Token::Word(word) => Some((word.value.clone(), token.span)),
            Token::SingleQuotedString(text) if text.len() < 100 => Some((text.clone(), token.span)),
            _ => None,
        });
        Self(words.collect())
    }

    /// Gives a failure without a position that of the first word which its message quotes.
    pub fn locate(&self, failure: Box<Failure>) -> Box<Failure> {
        let mut quoted = failure.message.split(['\'', '"']).skip(1).step_by(2);
        let find = |name: &str| self.0.iter().find(|(word, _)| word.eq_ignore_ascii_case(name));
        let found = quoted.find_map(|name| find(name).or_else(|| find(name.split('.').next()?)));
        failure.at(found.map_or(Span::empty(), |(_, span)| *span))
    }
}

pub fn tokenize(sql: &str) -> PlanResult<Vec<TokenWithSpan>> {
    Ok(Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(ParserError::from)?)
}

/// Binds the parameters, checks the depth, and rewrites the syntax that `sqlparser` lacks.
pub fn prepare(
    written: Vec<TokenWithSpan>,
    parameters: &[Parameter],
) -> PlanResult<Vec<TokenWithSpan>> {
    let mut tokens = bind(written, parameters)?;
    add_missing_format(&mut tokens);
    check_chains(&tokens)?;
    let (mut prepared, mut rest) = (Vec::with_capacity(tokens.len()), &tokens[..]);
    while let [first, after @ ..] = rest {
        let (replacement, taken) =
            rewrite_tokens(rest).unwrap_or_else(|| (vec![first.token.clone()], 1));
        prepared.extend(replacement.into_iter().map(|token| TokenWithSpan::new(token, first.span)));
        rest = &after[taken - 1..];
    }
    Ok(prepared)
}

fn add_missing_format(tokens: &mut Vec<TokenWithSpan>) {
    let has = |among: &[TokenWithSpan], pair: [Keyword; 2]| {
        among.windows(2).any(|two| [keyword_of(&two[0].token), keyword_of(&two[1].token)] == pair)
    };
    let start = &tokens[..tokens.len().min(6)];
    if has(start, [Keyword::EXTERNAL, Keyword::TABLE])
        && !has(tokens, [Keyword::STORED, Keyword::AS])
        && let Some(last) = tokens.iter().rposition(|token| token.token != Token::SemiColon)
    {
        let (span, format) = (tokens[last].span, Token::make_word(NO_FORMAT, Some('"')));
        let clause = [Token::make_keyword("STORED"), Token::make_keyword("AS"), format];
        tokens.splice(last + 1..last + 1, clause.map(|token| TokenWithSpan::new(token, span)));
    }
}

/// Rewrites syntax at the start of `tokens` that `sqlparser` lacks or misparses. Returns the
/// replacement, and the number of tokens that it replaces.
fn rewrite_tokens(tokens: &[TokenWithSpan]) -> Option<(Vec<Token>, usize)> {
    let token = |index: usize| tokens.get(index).map(|token| &token.token);
    let literal = |index| {
        token(index)
            .filter(|token| {
                matches!(
                    token,
                    Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_)
                )
            })
            .cloned()
    };
    match [0, 1, 2].map(|index| token(index).map_or(Keyword::NoKeyword, keyword_of)) {
        [kind @ (Keyword::VERSION | Keyword::TIMESTAMP), Keyword::AS, Keyword::OF] => {
            let name = Token::make_word(
                if kind == Keyword::VERSION { "version" } else { "timestamp" },
                Some('"'),
            );
            let is_typed = token(3).map(keyword_of) == Some(Keyword::TIMESTAMP);
            let at = 3 + usize::from(is_typed);
            Some((vec![Token::LParen, name, Token::RArrow, literal(at)?, Token::RParen], at + 1))
        }
        [Keyword::IS, Keyword::DISTINCT, Keyword::FROM] => Some((vec![DISTINCT.0], 3)),
        [Keyword::IS, Keyword::NOT, Keyword::DISTINCT]
            if token(3).map(keyword_of) == Some(Keyword::FROM) =>
        {
            Some((vec![Token::Spaceship], 4))
        }
        _ if *token(0)? == DISTINCT.0 => {
            Some((["NOT", "ILIKE"].map(Token::make_keyword).into(), 1))
        }
        _ => {
            let arrow = match token(0)? {
                Token::Arrow => ARROW,
                Token::LongArrow => LONG_ARROW,
                _ => return None,
            };
            let call =
                [Token::make_word(arrow, Some('"')), Token::LParen, literal(1)?, Token::RParen];
            Some((
                ["AT", "TIME", "ZONE"].map(Token::make_keyword).into_iter().chain(call).collect(),
                2,
            ))
        }
    }
}

/// Drops white space, and replaces `$1` and `?`. Every parameter must be used.
fn bind(written: Vec<TokenWithSpan>, parameters: &[Parameter]) -> PlanResult<Vec<TokenWithSpan>> {
    let (mut tokens, mut is_used, mut numbers) =
        (Vec::new(), vec![false; parameters.len()], Numbers::default());
    let mut written =
        written.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_))).peekable();
    while let Some(TokenWithSpan { token, span }) = written.next() {
        if let (Token::Number(..), Some(TokenWithSpan { token: Token::Word(word), span: next })) =
            (&token, written.peek())
            && next.start == span.end
            && word.value.starts_with('_')
        {
            return Err(Failure::invalid("A number has no _ in it.").at(span));
        }
        let keyword_in =
            |token: Option<&TokenWithSpan>| token.map(|token| keyword_of(&token.token));
        let needs_literal = keyword_in(tokens.last()) == Some(Keyword::INTERVAL)
            || matches!(keyword_in(written.peek()), Some(Keyword::PRECEDING | Keyword::FOLLOWING));
        let mut push = |token| tokens.push(TokenWithSpan::new(token, span));
        let Token::Placeholder(text) = &token else {
            push(token);
            continue;
        };
        let index = numbers.index_of(text).map_err(|failure| failure.at(span))?;
        match parameters.get(index) {
            Some(Parameter::Identifier(parts)) => {
                for (index, part) in parts.iter().enumerate() {
                    (index > 0).then(|| push(Token::Period));
                    push(Token::make_word(part, Some('"')));
                }
            }
            Some(Parameter::Text(text)) => push(Token::SingleQuotedString(text.clone())),
            Some(Parameter::Value { digits: Some(digits), .. }) if needs_literal => {
                push(Token::Number(digits.clone(), false))
            }
            Some(Parameter::Value { name, .. }) => push(Token::Placeholder(name.clone())),
            None => {
                let message = format!(
                    "Parameter {} has no value: {} were given.",
                    index + 1,
                    parameters.len()
                );
                return Err(Failure::invalid(message).at(span));
            }
        }
        is_used[index] = true;
    }
    match is_used.iter().position(|is_used| !is_used) {
        None => Ok(tokens),
        Some(index) => Err(Failure::invalid(format!(
            "Parameter {} is not used. A parameter stands alone, with no quotes around it.",
            index + 1
        ))),
    }
}

#[derive(Default)]
struct Numbers {
    unnumbered: usize,
    has_numbered: bool,
}

impl Numbers {
    fn index_of(&mut self, placeholder: &str) -> PlanResult<usize> {
        self.unnumbered += usize::from(placeholder == "?");
        self.has_numbered |= placeholder != "?";
        let number =
            if placeholder == "?" { Some(self.unnumbered) } else { placeholder[1..].parse().ok() };
        let index = number.and_then(|number| number.checked_sub(1));
        let index = index.filter(|_| !(self.has_numbered && self.unnumbered > 0));
        index.ok_or_else(|| {
            Failure::invalid("Parameters are written as $1, $2 and so on, or all as ?.")
        })
    }
}

/// Fails if the syntax tree could be deeper than `MAX_CHAIN_TOKENS`. List items and `CASE` branches
/// are siblings in the tree, and every other token is assumed to add a level.
fn check_chains(tokens: &[TokenWithSpan]) -> PlanResult<()> {
    const SET_OPERATION_TOKENS: usize = 8;
    #[derive(Default)]
    struct Level {
        /// The depth from set operations and joins so far. Unlike `item`, a comma does not reset
        /// it.
        lasting: usize,
        item: usize,
        /// The longest chain inside the current item's brackets. `longest` is the maximum over all
        /// items.
        inner: usize,
        longest: usize,
    }
    let mut levels = vec![Level::default()];
    for token in tokens {
        let keyword = keyword_of(&token.token);
        if levels.len() > 1
            && (matches!(token.token, Token::RParen | Token::RBracket) || keyword == Keyword::END)
            && let (Some(closed), Some(level)) = (levels.pop(), levels.last_mut())
        {
            level.inner = level.inner.max(closed.longest);
        }
        let Some(level) = levels.last_mut() else { break };
        match keyword {
            Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::JOIN => {
                level.lasting += SET_OPERATION_TOKENS
            }
            _ if keyword == Keyword::WHEN || token.token == Token::Comma => {
                (level.item, level.inner) = (0, 0)
            }
            _ if keyword == Keyword::SELECT => level.item = 0,
            _ => level.item += 1,
        }
        level.longest = level.longest.max(level.lasting + level.item + level.inner);
        if level.longest > MAX_CHAIN_TOKENS {
            let message = format!("A chain of operators has more than {MAX_CHAIN_TOKENS} tokens.");
            return Err(Failure::new(Code::LimitExceeded, message)
                .with_remedy("use IN, or a table of values")
                .at(token.span));
        }
        if matches!(token.token, Token::LParen | Token::LBracket) || keyword == Keyword::CASE {
            levels.push(Level::default());
        }
    }
    Ok(())
}

/// The text after the first `AS`, with identifier parameters filled in. Returns `None` if the
/// statement has other parameters.
pub fn definition(sql: &str, tokens: &[TokenWithSpan], parameters: &[Parameter]) -> Option<String> {
    let mut numbers = Numbers::default();
    let mut definition: Option<String> = None;
    for (token, text) in with_texts(sql, tokens) {
        let text = match token {
            Token::SemiColon => break,
            Token::Placeholder(placeholder) => {
                let Parameter::Identifier(parts) =
                    parameters.get(numbers.index_of(placeholder).ok()?)?
                else {
                    return None;
                };
                let quoted: Vec<_> =
                    parts.iter().map(|part| format!("\"{}\"", part.replace('"', "\"\""))).collect();
                &format!(" {} ", quoted.join("."))
            }
            _ => text,
        };
        match &mut definition {
            Some(definition) => definition.push_str(text),
            None => definition = (keyword_of(token) == Keyword::AS).then(String::new),
        }
    }
    Some(definition?.trim().to_owned())
}

#[derive(Serialize)]
pub struct Script<'a> {
    statements: Vec<&'a str>,
    rest: &'a str,
    /// Whether `rest` has more than white space and comments.
    #[serde(rename = "hasRest")]
    has_rest: bool,
}

/// Splits a script into statements and a rest, which concatenate to `text`. Comments and empty
/// statements join the next statement.
pub fn split_script(text: &str) -> Script<'_> {
    let mut tokens = Vec::new();
    // An unterminated string or comment means that the last statement is incomplete.
    let is_open =
        Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut tokens).is_err();
    let (mut statements, mut start, mut end, mut has_rest) = (Vec::new(), 0, 0, false);
    for (token, piece) in with_texts(text, &tokens) {
        end += piece.len();
        match token {
            Token::SemiColon if has_rest => {
                statements.push(&text[start..end]);
                (start, has_rest) = (end, false);
            }
            Token::SemiColon | Token::Whitespace(_) => {}
            _ => has_rest = true,
        }
    }
    Script { statements, rest: &text[start..], has_rest: has_rest || is_open }
}

/// Each token with the text that it was written as.
fn with_texts<'a, 'b>(
    mut sql: &'a str,
    tokens: &'b [TokenWithSpan],
) -> impl Iterator<Item = (&'b Token, &'a str)> {
    let mut at = Location::new(1, 1);
    tokens.iter().map(move |token| {
        let mut length = 0;
        for character in sql.chars() {
            if at >= token.span.end {
                break;
            }
            length += character.len_utf8();
            at = if character == '\n' {
                Location::new(at.line + 1, 1)
            } else {
                Location::new(at.line, at.column + 1)
            };
        }
        let text;
        (text, sql) = sql.split_at(length);
        (&token.token, text)
    })
}

fn keyword_of(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}
