//! End-to-end tests with real compilers and build tools, one module per topic.

mod cmake_shim;
mod dace;
mod explain;
mod headers;
mod remote;
mod sandbox;
