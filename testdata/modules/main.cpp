import greeting;
import std;

int main() { std::cout << greet(world) << std::endl; }
