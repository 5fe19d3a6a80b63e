//! End-to-end tests with real compilers and build tools, one module per topic.

mod checkouts;
mod cmake_shim;
mod dace;
mod entry;
mod explain;
mod faults;
mod headers;
mod hip;
mod inputs;
mod mpi;
mod nvcc;
mod nvcc_wrapper;
mod nvhpc;
mod outputs;
mod pch;
mod projects;
mod remote;
mod same_tokens;
mod sandbox;
mod settings;
