#pragma once
// NVRTC has operator new built in.
namespace std {
struct nothrow_t {};
}
