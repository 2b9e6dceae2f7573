//! Keeps the values of settings out of messages. Any of them may be a password in the wrong place.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use crate::Error;

const HIDDEN: &str = "***";
/// librdkafka cuts long messages short, so the start of a value is hidden too, from this length.
const TELLING_START: usize = 8;

/// The words of a configuration's values. librdkafka quotes parts of a value, in either case.
pub(super) struct Secrets(Vec<String>);

fn is_separator(character: char) -> bool {
    character.is_whitespace() || ",;:=/\"'`()[]".contains(character)
}

fn normalized(word: &str) -> String {
    word.trim_end_matches('.').to_lowercase()
}

impl Secrets {
    pub(super) fn of(config: &ClientConfig) -> Self {
        // A failure to connect has to say where to.
        let keys = (config.config_map().into_keys()).filter(|&key| key != "bootstrap.servers");
        let values = keys.filter_map(|key| config.get(key));
        let words = values.flat_map(|value| value.split(is_separator).map(normalized));
        Self(words.filter(|word| !word.is_empty()).collect())
    }

    pub(super) fn hide(&self, message: &str) -> String {
        let pieces = message.split_inclusive(is_separator).map(|piece| {
            let word = piece.trim_end_matches(is_separator);
            match self.has(&normalized(word)) {
                true => piece.replacen(word, HIDDEN, 1),
                false => piece.to_owned(),
            }
        });
        pieces.collect()
    }

    fn has(&self, word: &str) -> bool {
        let is_telling = word.len() >= TELLING_START;
        (self.0.iter()).any(|secret| secret == word || is_telling && secret.starts_with(word))
    }
}

impl Error {
    /// The failure to make a client from `config`, without the values that `rdkafka` quotes in it.
    pub fn client(error: KafkaError, config: &ClientConfig) -> Self {
        Self::Client(match error {
            KafkaError::ClientConfig(result, text, key, _) => {
                let problem = refusal(result, &text).to_owned();
                // Anything else may be a value that lacks its `=`, and has one of its own.
                let is_name = (key.chars()).all(|c| matches!(c, 'a'..='z' | '.' | '_' | '-'));
                let key = if is_name { key } else { HIDDEN.to_owned() };
                KafkaError::ClientConfig(result, problem, key, format!("= {HIDDEN}"))
            }
            KafkaError::ClientCreation(text) => {
                KafkaError::ClientCreation(Secrets::of(config).hide(&text))
            }
            KafkaError::Nul(_) => return Self::Setting("a setting contains a NUL byte"),
            error => error,
        })
    }
}

/// Fixed words, since librdkafka's own may give the value in another form, such as a parsed number.
fn refusal(result: RDKafkaConfRes, text: &str) -> &'static str {
    if result == RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN {
        "no such setting:"
    } else if text.contains("not supported in this build") || text.starts_with("Unsupported") {
        "not supported in this build of librdkafka:"
    } else {
        "invalid value:"
    }
}
