//! Keeps a URL's credentials out of messages.

/// `url` with `***` for any user, password and query.
///
/// The URL may be malformed and the password may hold any character, so no parser is asked: all
/// between the scheme and the last `@` goes.
pub fn hide_credentials(url: &str) -> String {
    let is_scheme = |text: &str| text.trim().bytes().all(|byte| byte.is_ascii_alphanumeric());
    let (scheme, rest) = match url.find("://") {
        Some(end) if is_scheme(&url[..end]) => url.split_at(end + 3),
        _ => ("", url),
    };
    let (before_query, query) = rest
        .split_once('?')
        .map_or((rest, ""), |(before, _)| (before, "?***"));
    if rest[before_query.len()..].contains('@') {
        // Either the password has a `?` or the query has an `@`.
        return format!("{scheme}***");
    }
    match before_query.rsplit_once('@') {
        Some((_, host)) => format!("{scheme}***@{host}{query}"),
        None => format!("{scheme}{before_query}{query}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_the_rest_stays() {
        for (url, shown) in [
            ("https://me:pw@agent:1/a", "https://***@agent:1/a"),
            ("http://me:p@/#w@agent", "http://***@agent"),
            ("http://me:p?w@agent", "http://***"),
            ("me:p://w@agent", "***@agent"),
            ("http:/me:pw@agent", "***@agent"),
            ("http://agent?key=pw", "http://agent?***"),
            ("unix://a.socket", "unix://a.socket"),
        ] {
            assert_eq!(hide_credentials(url), shown);
        }
    }
}
