//! The jobs that `process::detach` starts.

use crate::process::die_if_interrupted;
use anyhow::{Result, bail};
use bstr::ByteSlice;

pub fn run(job: &[u8]) -> u8 {
    let result = dispatch(job);
    if let Err(error) = &result {
        log::warn!("background job {}: {error:#}", job.as_bstr());
    }
    die_if_interrupted();
    u8::from(result.is_err())
}

fn dispatch(job: &[u8]) -> Result<()> {
    match job {
        b"tokens" => crate::launch::learn_tokens(&crate::process::read_job()?),
        b"upload" => crate::process::read_job::<crate::launch::Upload>()?.run(),
        b"pch" => crate::launch::build_pch(&crate::process::read_job()?),
        b"upkeep" => super::open_here()?.1.finish_upkeep().map(drop),
        _ if job.starts_with(b"cmake") => super::cmake::background(job),
        _ => bail!("there is no such job"),
    }
}
