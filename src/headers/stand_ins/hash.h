#pragma once
#include <cstddef>
// Libraries specialize this for their own types. Those of the built-in types are only declared.
namespace std {
template <class T> struct hash {
    __device__ size_t operator()(const T&) const;
};
}
