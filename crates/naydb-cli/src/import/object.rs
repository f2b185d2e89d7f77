//! One line of JSON as an object. Nothing is copied from the line before its size is known, so
//! that no line can use up the memory.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, anyhow, bail, ensure};
use naydb::MAX_VALUE_BYTES;
use naydb_text::excerpt;
use serde::Deserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde_json::value::RawValue;

const MAX_FIELDS: usize = 100_000;
const EXPECTED: &str = r#"expected one object a line, as in {"key":"k","value":"v"}"#;

/// The fields by their names, each as it is written.
pub type Object<'a> = BTreeMap<Cow<'a, str>, &'a RawValue>;

pub fn parse_object(line: &str) -> Result<Object<'_>> {
    match line.trim() {
        "{" => bail!("the object spans several lines; {EXPECTED}, which `jq -c .` writes"),
        array if array.starts_with('[') => {
            bail!("this is a JSON array; {EXPECTED}, which `jq -c '.[]'` writes")
        }
        other if !other.starts_with('{') => {
            bail!("{} is not a JSON object; {EXPECTED}", excerpt(other))
        }
        _ => {}
    }
    let mut parser = serde_json::Deserializer::from_str(line);
    let object = parser.deserialize_map(Fields);
    object
        .and_then(|object| parser.end().map(|()| object))
        .map_err(|error| {
            anyhow!(
                "bad JSON at column {}: {}",
                error.column(),
                cause_of(&error)
            )
        })
}

/// A string's content. Numbers, booleans, arrays and objects are taken as they are written.
pub fn text_of(field: &RawValue) -> Result<Cow<'_, str>> {
    let written = field.get();
    ensure!(written != "null", "it is null; write \"\" for no bytes");
    let Some(content) = written
        .strip_prefix('"')
        .and_then(|it| it.strip_suffix('"'))
    else {
        return Ok(written.into());
    };
    if !content.contains('\\') {
        return Ok(content.into());
    }
    ensure!(
        content.len() <= MAX_VALUE_BYTES || unescaped_len(content) <= MAX_VALUE_BYTES,
        "it is longer than the limit of {MAX_VALUE_BYTES} bytes"
    );
    let text: serde_json::Result<String> = serde_json::from_str(written);
    let text = text.map_err(|error| anyhow!("it is not valid Unicode: {}", cause_of(&error)))?;
    Ok(text.into())
}

/// The bytes that the content of a valid JSON string stands for.
fn unescaped_len(mut content: &str) -> usize {
    let mut bytes = 0;
    while let Some((plain, escape)) = content.split_once('\\') {
        let digits = escape.strip_prefix('u').and_then(|it| it.get(..4));
        let unit = digits.and_then(|it| u32::from_str_radix(it, 16).ok());
        // Each half of a surrogate pair is no character, and gives two of the pair's four bytes.
        bytes += plain.len() + unit.map_or(1, |it| char::from_u32(it).map_or(2, char::len_utf8));
        content = &escape[if unit.is_some() { 5 } else { 1 }..];
    }
    bytes + content.len()
}

struct Fields;

impl<'a> Visitor<'a> for Fields {
    type Value = Object<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut fields: A) -> Result<Object<'a>, A::Error> {
        let mut object = Object::new();
        while let Some((name, field)) = fields.next_entry()? {
            let name = text_of(name).map_err(|cause| Error::custom(format!("a name: {cause}")))?;
            if object.contains_key(&name) {
                return Err(Error::custom(format!(
                    "there are two fields {}",
                    excerpt(&name)
                )));
            }
            if object.len() == MAX_FIELDS {
                return Err(Error::custom(format!("there are over {MAX_FIELDS} fields")));
            }
            object.insert(name, field);
        }
        Ok(object)
    }
}

/// The message without its position: the parser sees one line, so it always says "line 1".
fn cause_of(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message
        .rsplit_once(" at line ")
        .map_or(&*message, |(cause, _)| cause)
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_length_of_a_string_is_known_before_it_is_unescaped() {
        for content in [
            "",
            "é",
            r#"a\n\\u0041\"b"#,
            r"\u0041\u00e9\u20ac\ud83e\udd80!",
        ] {
            let text: String = serde_json::from_str(&format!("\"{content}\"")).unwrap();
            assert_eq!(unescaped_len(content), text.len(), "{content}");
        }
    }
}
