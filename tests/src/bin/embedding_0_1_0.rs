//! The embedding example from the README of release 0.1.0, included so that it stays unedited.

include!("../../releases/0.1.0/embedding.rs");
