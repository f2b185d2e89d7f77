//! What can be said of a file's first row without guessing, and the words for when nothing can.

/// Whether no column could be named `key`: it is a number or date, a UUID or hash, a path, a URL or
/// mail address, or like `user:1`.
pub fn is_plainly_data(key: &str) -> bool {
    let key = key.trim();
    let is_word = !key.contains(char::is_whitespace);
    let is_mail =
        (key.split_once('@')).is_some_and(|(user, host)| !user.is_empty() && host.contains('.'));
    let is_address = key.contains("://") || is_mail;
    let has_id = key.split(':').skip(1).any(is_id);
    is_id(key) || is_path(key) || (is_word && (is_address || has_id))
}

/// Whether `cell` is `name`, apart from letter case and the spaces around it.
pub fn is_named(cell: &str, name: &str) -> bool {
    let [cell, name] = [cell, name].map(|text| text.trim().chars().flat_map(char::to_lowercase));
    cell.eq(name)
}

/// The cause for a row that repeats the header on line `line`.
pub fn repeats_header(line: u64) -> String {
    format!(
        "the row repeats the header, as in files that were joined; {}",
        how_to_keep(line)
    )
}

/// The advice for a row that seems to be no data, below the header on line `line`.
pub fn how_to_keep(line: u64) -> String {
    format!("remove it, or pass --skip-lines {line} --no-header if it is data")
}

/// The advice for a first row that could be either.
pub const ASK: &str =
    "could be a header or data; pass --header to skip it, or --no-header to keep it";

/// The advice for a first row that starts with `text`, if the data may start on line `start`.
pub fn how_to_skip(text: &str, start: u64) -> String {
    if text.starts_with('#') {
        "If it is a comment, pass --comment '#'".to_owned()
    } else {
        format!("If it is a title, pass --skip-lines {}", start - 1)
    }
}

fn is_id(text: &str) -> bool {
    let is_all = |text: &str, allowed: &str| text.chars().all(|c| allowed.contains(c));
    let is_number = is_all(text, "0123456789+-.,:/ eETZ") && !text.starts_with(char::is_alphabetic);
    let digits = text.strip_prefix("0x").unwrap_or(text);
    let is_hash = digits.len() >= 7 && is_all(digits, "0123456789abcdefABCDEF-{}");
    (is_number || is_hash) && text.contains(|c: char| c.is_ascii_digit())
}

/// A slash or a dot alone does not make one: `Date/Time` and `file.name` name columns.
fn is_path(text: &str) -> bool {
    let is_rooted = ["/", "./", "../", "~/", r"\\"]
        .iter()
        .any(|root| text.starts_with(root));
    let has_drive = text.get(1..3) == Some(r":\");
    let file = text.rsplit_once(['/', '\\']).map(|(_, file)| file);
    let extension = file.and_then(|file| Some(file.rsplit_once('.')?.1));
    let has_extension = extension.is_some_and(|it| it.starts_with(char::is_alphabetic));
    is_rooted || has_drive || (has_extension && !text.contains(' '))
}
