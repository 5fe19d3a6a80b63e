//! What a program that has glibc linked in needs on a machine with another glibc.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// To look up a host or a user, glibc loads the modules that `/etc/nsswitch.conf` names. Those are built for
/// the machine's glibc, and can crash ours.
pub fn use_built_in_name_services() {
    // SAFETY: the strings are constant, and no other thread runs yet.
    unsafe {
        let has_loader = libc::getauxval(libc::AT_BASE) != 0;
        if !has_loader {
            __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
            __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr());
        }
    }
}
