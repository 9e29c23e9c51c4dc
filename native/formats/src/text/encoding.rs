//! Converts a file's bytes to UTF-8. The encoding is what a byte-order mark says, else the one that
//! was given, else UTF-8. It is never guessed.

use encoding_rs::{
    Decoder, DecoderResult, Encoding, UTF_8, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252,
};
use lancewright_file::{Code, Error, Result, Term, phrase};

use super::Located;
use crate::errors::{excerpt, invalid, unsupported};

/// The encodings that an error proposes for text that is not UTF-8.
const LIKELY_ENCODINGS: [(&Encoding, &str); 3] = [
    (WINDOWS_1252, "Western European"),
    (WINDOWS_1250, "Central European"),
    (WINDOWS_1251, "Cyrillic"),
];

/// The most bytes before and after an invalid one that an error shows.
const SHOWN_BYTES: usize = 16;

pub struct Transcoder {
    /// `None` for UTF-8, which is passed through and validated by the tasks that parse it.
    decoder: Option<Decoder>,
    /// Whether the caller or a byte-order mark named the encoding.
    pub is_named: bool,
}

impl Transcoder {
    /// Chooses the encoding, and removes a byte-order mark from `head`. The mark outranks the
    /// encoding that `label` names, as it does on the web.
    pub fn new(head: &mut Vec<u8>, label: Option<&str>) -> Result<Self> {
        if head.starts_with(b"\xff\xfe\0\0") || head.starts_with(b"\0\0\xfe\xff") {
            return Err(unsupported("the text is UTF-32.").with_remedy("save it as UTF-8"));
        }
        let given = label.map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                let problem = format!("the encoding {} is unknown.", excerpt(label));
                Error::new(Code::InvalidArgument, problem).with_remedy(
                    "use a name such as 'utf-8', 'utf-16le', 'windows-1251' or 'shift_jis'",
                )
            })
        });
        let given = given.transpose()?;
        let marked =
            Encoding::for_bom(head).map(|(encoding, length)| (head.drain(..length), encoding).1);
        let named = marked.or(given);
        let decoder = named
            .filter(|&encoding| encoding != UTF_8)
            .map(Encoding::new_decoder_without_bom_handling);
        Ok(Self { decoder, is_named: named.is_some() })
    }

    pub fn name(&self) -> String {
        self.decoder.as_ref().map_or(UTF_8, Decoder::encoding).name().to_lowercase()
    }

    /// Converts `input`, and appends it to `out`. After an error, `out` ends at the invalid bytes.
    pub fn transcode(&mut self, input: Vec<u8>, is_last: bool, out: &mut Vec<u8>) -> Result<()> {
        let Some(decoder) = &mut self.decoder else {
            if out.is_empty() {
                *out = input;
            } else {
                out.extend_from_slice(&input);
            }
            return Ok(());
        };
        let start = out.len();
        let room = decoder.max_utf8_buffer_length_without_replacement(input.len()).unwrap_or(0);
        out.resize(start + room, 0);
        let (result, _, written) =
            decoder.decode_to_utf8_without_replacement(&input, &mut out[start..], is_last);
        out.truncate(start + written);
        if result == DecoderResult::InputEmpty {
            return Ok(());
        }
        let remedy = phrase!["if it has another encoding, name that in ", Term::option("encoding")];
        let problem = format!("the text is not valid {}, or is cut short.", self.name());
        Err(invalid(problem).with_remedy(remedy))
    }
}

/// Fails at the first byte that is not UTF-8, with the encodings that the text may have instead.
/// Unless `is_whole`, the text may end inside a character.
pub fn require_utf8(text: &[u8], is_whole: bool) -> Located<()> {
    let at = match simdutf8::compat::from_utf8(text) {
        Err(error) if is_whole || error.error_len().is_some() => error.valid_up_to(),
        _ => return Ok(()),
    };
    let is_in_cell = |byte: &&u8| **byte >= b' ' && !b"\",;|".contains(byte);
    let before = text[..at].iter().rev().take(SHOWN_BYTES).take_while(is_in_cell).count();
    let after = text[at..].iter().take(SHOWN_BYTES).take_while(is_in_cell).count();
    let cell = &text[at - before..at + after];

    let setting = |name: &str| Term::option("encoding").set_to(name);
    let error = invalid(format!("{} is not UTF-8.", excerpt(cell)));
    let damaged = phrase![setting("utf-8"), " to treat each such record as a bad row"];
    // Another encoding would garble the characters that did read as UTF-8.
    if !text[..at - before].is_ascii() {
        let error = error.with_remedy("save the whole file in one encoding");
        return Err((at, error.with_remedy(phrase!["pass ", damaged])));
    }
    let ways = LIKELY_ENCODINGS.iter().enumerate().map(|(index, (encoding, region))| {
        phrase![
            if index == 0 { "pass " } else { "" },
            setting(&encoding.name().to_lowercase()),
            format!(
                " for the {region} {}",
                excerpt(&*encoding.decode_without_bom_handling(cell).0)
            )
        ]
    });
    let other = phrase!["another ", Term::option("encoding"), " such as shift_jis, gbk or euc-kr"];
    Err((at, ways.chain([other, damaged]).fold(error, Error::with_remedy)))
}
