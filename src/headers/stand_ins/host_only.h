// A GPU has no strings, streams, vectors or exceptions. They are declared, so that host code in a header still parses.
#ifndef SDFG_STAND_IN_HOST_ONLY
#define SDFG_STAND_IN_HOST_ONLY
#include <cstddef>
namespace std {
template <class Char> struct char_traits;
template <class Char, class Traits = char_traits<Char>, class Allocator = void> class basic_string {
    // This is libstdc++'s size, so that a struct that holds a string has the host's layout.
    void* storage[4];

public:
    typedef Char value_type;
    typedef size_t size_type;
    static constexpr size_t npos = ~size_t(0);
    __device__ basic_string();
    __device__ basic_string(const Char*);
    __device__ basic_string(const Char*, size_t);
    __device__ size_t size() const;
    __device__ size_t length() const;
    __device__ bool empty() const;
    __device__ const Char* c_str() const;
    __device__ const Char* data() const;
    __device__ Char& operator[](size_t);
    __device__ const Char& operator[](size_t) const;
    template <class T> __device__ basic_string& operator+=(const T&);
};
typedef basic_string<char> string;
__device__ string operator+(const string&, const string&);
__device__ bool operator==(const string&, const string&);
__device__ bool operator!=(const string&, const string&);
template <class T> __device__ string to_string(T);

typedef ptrdiff_t streamsize;
template <class Char, class Traits = char_traits<Char>> struct basic_ostream {
    template <class T> __device__ basic_ostream& operator<<(const T&);
    __device__ basic_ostream& operator<<(basic_ostream& (*)(basic_ostream&));
};
template <class Char, class Traits = char_traits<Char>> struct basic_istream {
    template <class T> __device__ basic_istream& operator>>(T&);
};
typedef basic_ostream<char> ostream;
typedef basic_istream<char> istream;
struct ostringstream : ostream {
    __device__ string str() const;
};
struct stringstream : ostringstream, istream {};
__device__ ostream& endl(ostream&);

template <class T, class Allocator = void> class vector;

struct exception {
    __device__ const char* what() const;
};
#define SDFG_ERROR(name, base) struct name : base { template <class... T> __device__ explicit name(const T&...); };
SDFG_ERROR(logic_error, exception) SDFG_ERROR(invalid_argument, logic_error) SDFG_ERROR(domain_error, logic_error)
SDFG_ERROR(length_error, logic_error) SDFG_ERROR(out_of_range, logic_error) SDFG_ERROR(runtime_error, exception)
SDFG_ERROR(range_error, runtime_error) SDFG_ERROR(overflow_error, runtime_error)
#undef SDFG_ERROR
}
#endif
