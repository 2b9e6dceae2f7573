//! The integration tests, in one binary so that librdkafka is linked once.

mod collection;
mod command;
mod kafka;
mod output;
mod rates;
mod series;
mod support;
mod wire;
