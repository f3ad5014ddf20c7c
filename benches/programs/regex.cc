// Templates keep a compiler busy, and deep in its stack.
#include <iostream>
#include <map>
#include <regex>

int main() {
    std::map<std::string, bool> matches;
    matches["ab"] = std::regex_match("ab", std::regex("a+b"));
    std::cout << matches.size();
}
