export module greeting:names;
import std;

export constexpr std::string_view world = "world";
