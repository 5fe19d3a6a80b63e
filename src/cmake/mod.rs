//! The `cmake` shim.
