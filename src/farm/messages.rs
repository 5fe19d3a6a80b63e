//! The messages of the Remote Execution API, version 2, with the fields that we use. The numbers are those of
//! `remote_execution.proto`, and of Google's `bytestream`, `longrunning` and `rpc` packages.

use prost::Message;
use prost::bytes::Bytes;

/// SHA-256 among the digest functions.
pub const SHA256: i32 = 1;
/// The stage of an execution in which a worker has it. The stages before it have lower numbers.
pub const EXECUTING: i32 = 3;

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Digest {
    #[prost(string, tag = "1")]
    pub hash: String,
    #[prost(int64, tag = "2")]
    pub size_bytes: i64,
}

#[derive(Message)]
pub struct Directory {
    #[prost(message, repeated, tag = "1")]
    pub files: Vec<FileNode>,
    #[prost(message, repeated, tag = "2")]
    pub directories: Vec<DirectoryNode>,
}

#[derive(Message)]
pub struct FileNode {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub digest: Digest,
    #[prost(bool, tag = "4")]
    pub is_executable: bool,
}

#[derive(Message)]
pub struct DirectoryNode {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub digest: Digest,
}

#[derive(Clone, Message)]
pub struct Platform {
    #[prost(message, repeated, tag = "1")]
    pub properties: Vec<Property>,
}

#[derive(Clone, Message)]
pub struct Property {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Message)]
pub struct Command {
    #[prost(string, repeated, tag = "1")]
    pub arguments: Vec<String>,
    /// Servers before version 2.1 read this, and later ones `output_paths`.
    #[prost(string, repeated, tag = "3")]
    pub output_files: Vec<String>,
    /// Servers before version 2.2 read this, and later ones the action's.
    #[prost(message, optional, tag = "5")]
    pub platform: Option<Platform>,
    #[prost(string, repeated, tag = "7")]
    pub output_paths: Vec<String>,
}

#[derive(Message)]
pub struct Action {
    #[prost(message, required, tag = "1")]
    pub command_digest: Digest,
    #[prost(message, required, tag = "2")]
    pub input_root_digest: Digest,
    #[prost(bool, tag = "7")]
    pub do_not_cache: bool,
    #[prost(message, optional, tag = "10")]
    pub platform: Option<Platform>,
}

#[derive(Message)]
pub struct ExecuteRequest {
    #[prost(string, tag = "1")]
    pub instance_name: String,
    #[prost(bool, tag = "3")]
    pub skip_cache_lookup: bool,
    #[prost(message, required, tag = "6")]
    pub action_digest: Digest,
    #[prost(bool, tag = "11")]
    pub inline_stderr: bool,
    #[prost(string, repeated, tag = "12")]
    pub inline_output_files: Vec<String>,
}

/// The request of `GetCapabilities`, `WaitExecution`, `CancelOperation` and ByteStream's `Read`.
#[derive(Message)]
pub struct Named {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Message)]
pub struct Operation {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub metadata: Option<Any>,
    #[prost(bool, tag = "3")]
    pub done: bool,
    #[prost(message, optional, tag = "4")]
    pub error: Option<Status>,
    #[prost(message, optional, tag = "5")]
    pub response: Option<Any>,
}

#[derive(Message)]
pub struct ExecuteOperationMetadata {
    #[prost(int32, tag = "1")]
    pub stage: i32,
}

#[derive(Message)]
pub struct ExecuteResponse {
    #[prost(message, optional, tag = "1")]
    pub result: Option<ActionResult>,
    #[prost(message, optional, tag = "3")]
    pub status: Option<Status>,
}

#[derive(Message)]
pub struct ActionResult {
    #[prost(message, repeated, tag = "2")]
    pub output_files: Vec<OutputFile>,
    #[prost(int32, tag = "4")]
    pub exit_code: i32,
    #[prost(bytes = "bytes", tag = "7")]
    pub stderr_raw: Bytes,
    #[prost(message, optional, tag = "8")]
    pub stderr_digest: Option<Digest>,
}

#[derive(Message)]
pub struct OutputFile {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(message, required, tag = "2")]
    pub digest: Digest,
    #[prost(bytes = "bytes", tag = "5")]
    pub contents: Bytes,
}

/// The request and the response of `FindMissingBlobs`.
#[derive(Message)]
pub struct Digests {
    #[prost(string, tag = "1")]
    pub instance_name: String,
    #[prost(message, repeated, tag = "2")]
    pub digests: Vec<Digest>,
}

#[derive(Message)]
pub struct BatchUpdateBlobsRequest {
    #[prost(string, tag = "1")]
    pub instance_name: String,
    #[prost(message, repeated, tag = "2")]
    pub requests: Vec<BlobUpdate>,
}

#[derive(Message)]
pub struct BlobUpdate {
    #[prost(message, required, tag = "1")]
    pub digest: Digest,
    #[prost(bytes = "bytes", tag = "2")]
    pub data: Bytes,
}

#[derive(Message)]
pub struct BatchUpdateBlobsResponse {
    #[prost(message, repeated, tag = "1")]
    pub responses: Vec<BlobUpdated>,
}

#[derive(Message)]
pub struct BlobUpdated {
    #[prost(message, required, tag = "2")]
    pub status: Status,
}

#[derive(Message)]
pub struct WriteRequest {
    #[prost(string, tag = "1")]
    pub resource_name: String,
    #[prost(int64, tag = "2")]
    pub write_offset: i64,
    #[prost(bool, tag = "3")]
    pub finish_write: bool,
    #[prost(bytes = "bytes", tag = "10")]
    pub data: Bytes,
}

#[derive(Message)]
pub struct WriteResponse {
    #[prost(int64, tag = "1")]
    pub committed_size: i64,
}

#[derive(Message)]
pub struct ReadResponse {
    #[prost(bytes = "bytes", tag = "10")]
    pub data: Bytes,
}

#[derive(Message)]
pub struct ServerCapabilities {
    #[prost(message, required, tag = "1")]
    pub cache: CacheCapabilities,
    #[prost(message, required, tag = "2")]
    pub execution: ExecutionCapabilities,
}

#[derive(Message)]
pub struct CacheCapabilities {
    #[prost(int32, repeated, tag = "1")]
    pub digest_functions: Vec<i32>,
    #[prost(int64, tag = "4")]
    pub max_batch_total_size_bytes: i64,
    #[prost(int64, tag = "8")]
    pub max_cas_blob_size_bytes: i64,
}

#[derive(Message)]
pub struct ExecutionCapabilities {
    #[prost(bool, tag = "2")]
    pub exec_enabled: bool,
}

#[derive(Message)]
pub struct Status {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(message, repeated, tag = "3")]
    pub details: Vec<Any>,
}

#[derive(Message)]
pub struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

#[derive(Message)]
pub struct RetryInfo {
    #[prost(message, required, tag = "1")]
    pub retry_delay: Duration,
}

#[derive(Message)]
pub struct Duration {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}
