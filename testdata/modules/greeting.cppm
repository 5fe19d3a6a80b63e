export module greeting;
export import :names;
import std;

export std::string greet(std::string_view name);
