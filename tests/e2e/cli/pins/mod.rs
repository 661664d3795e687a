//! `toolgate pins`.

mod lockfile;
mod review;
