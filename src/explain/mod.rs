//! What the journal says about a build.
