//! dace
