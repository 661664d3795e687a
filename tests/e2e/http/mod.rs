//! Tests of `toolgate serve`, whose clients use Streamable HTTP.

mod approvals;
mod authentication;
mod http_upstream;
mod sessions;
mod stateless;
