//! A backlog's tags, as people type them.

const KEYS: [&str; 5] = [
    "topic",
    "type",
    "kafka_cluster_id",
    "consumer_group",
    "partition",
];

/// Splits each word at its first colon. `topic: orders` is one tag, whether it was quoted or not.
pub fn split<'a>(words: impl Iterator<Item = &'a str>) -> Result<Vec<(&'a str, String)>, String> {
    let mut words = words.peekable();
    let mut tags = Vec::new();
    while let Some(word) = words.next() {
        let Some((key, mut value)) = word.split_once(':') else {
            return Err(format!("{word:?} is not KEY:VALUE: a tag needs a colon"));
        };
        if value.trim().is_empty() {
            value = words.next_if(|next| !next.contains(':')).unwrap_or("");
        }
        tags.push((key.trim(), value.trim().to_owned()));
    }
    Ok(tags)
}

/// Refuses what can never be a backlog, and writes the partition as a Kafka client would.
pub fn check(tags: &mut [(&str, String)]) -> Result<(), String> {
    for (key, value) in &mut *tags {
        let is_separator = |c: char| c == ',' || c == ';' || c.is_whitespace();
        let is_tag = |text: &str| {
            text.split_once(':')
                .is_some_and(|(key, _)| KEYS.contains(&key))
        };
        // A group's name may hold any character, so a separator alone proves nothing there.
        if value.ends_with(',') || value.split(is_separator).skip(1).any(is_tag) {
            return Err(format!(
                "{key}:{value:?} joins tags: give each as an argument of its own, with no comma"
            ));
        } else if *key == "topic" && value.contains(is_separator) {
            return Err(format!(
                "topic {value:?} is not one topic: it has a comma, semicolon or space"
            ));
        } else if *key == "partition" {
            let Ok(index @ 0..) = value.parse::<i32>() else {
                return Err(format!(
                    "partition {value:?} is not a number from 0 to {}",
                    i32::MAX
                ));
            };
            *value = index.to_string();
        }
    }
    // A key that is misspelled is the better message, and the recorder gives it.
    if tags.iter().all(|(key, _)| KEYS.contains(key)) {
        for needed in ["topic", "partition"] {
            if !tags
                .iter()
                .any(|(key, value)| *key == needed && !value.is_empty())
            {
                return Err(format!(
                    "no {needed}: a backlog needs topic:NAME and partition:N"
                ));
            }
        }
    }
    Ok(())
}
