//! cmake_shim
