//! From binaries and profiles to blocks: the readers, the decoder, and the command on awkward sources.

mod decoder;
mod readers;
mod sources;
