module greeting;
import std;

std::string greet(std::string_view name) { return "Hello, " + std::string(name); }
