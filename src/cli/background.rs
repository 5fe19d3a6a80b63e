//! The way in for a `process::Job`.

use crate::cache::FinishUpkeep;
use crate::cmake::CompileAhead;
use crate::cuda::waiting::HoldFrontEnds;
use crate::launch::{BuildPch, CollapseCode, PrepareCuda, Preprocess, Upload};
use crate::process::{Job, die_if_interrupted, run_job};
use bstr::ByteSlice;

pub fn run(name: &[u8]) -> u8 {
    let result = match &*name.to_str_lossy() {
        BuildPch::NAME => run_job::<BuildPch>(),
        CollapseCode::NAME => run_job::<CollapseCode>(),
        CompileAhead::NAME => run_job::<CompileAhead>(),
        FinishUpkeep::NAME => run_job::<FinishUpkeep>(),
        HoldFrontEnds::NAME => run_job::<HoldFrontEnds>(),
        PrepareCuda::NAME => run_job::<PrepareCuda>(),
        Preprocess::NAME => run_job::<Preprocess>(),
        Upload::NAME => run_job::<Upload>(),
        _ => Err(anyhow::anyhow!("there is no such job")),
    };
    if let Err(error) = &result {
        log::warn!("background job {}: {error:#}", name.as_bstr());
    }
    die_if_interrupted();
    u8::from(result.is_err())
}
