//! Header bundles for run-time compilation.
