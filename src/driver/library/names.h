// Users' text, which may hold any bytes, as parts of a C file.
#pragma once

#include <string>
#include <string_view>

namespace tenon::library {

/// A string literal with exactly these bytes, which is also safe inside a comment and in GNU assembly.
std::string c_literal(std::string_view text);

/// The letters and digits of `text`, with one underscore for each stretch of anything else between them.
std::string c_words(std::string_view text);

/// What starts the names of a model's functions: its name, changed as little as C and the C library demand.
std::string c_prefix(std::string_view name);

/// `text` with its ASCII letters in upper case.
std::string upper_case(std::string text);

}  // namespace tenon::library
