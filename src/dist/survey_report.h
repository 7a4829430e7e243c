// A survey for people and for tools: the splits side by side, and the chosen one's ranks, messages and schedule.
#pragma once

#include <string>

#include "dist/choice.h"

namespace tenon::dist {

std::string survey_text(const Survey& survey);
std::string survey_json(const Survey& survey);
/// A finished picture, with a row for each rank: its memory, its time, and arcs to the ranks that it sends to.
std::string survey_svg(const Survey& survey);

/// The bytes that a rank sends to each other one in a run.
std::map<int, double> bytes_sent(const RankCost& rank);
/// "computes", "waits" or "communicates".
std::string_view name_of(Span::Kind kind);

}  // namespace tenon::dist
