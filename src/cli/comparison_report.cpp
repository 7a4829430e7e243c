#include "cli/comparison_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/report.h"
#include "support/display.h"
#include "support/text.h"

namespace tenon::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kLongestStretch = 8;
/// A step that adds less would be shown as adding nothing.
constexpr double kLeastCost = 5e-5;
constexpr const char* kBlames[] = {"compiled", "meaning", "inherited"};

std::string number(double error) { return error == 0 ? "0" : fmt::format("{:.1e}", error); }

std::string brief(const Site& site) {
  return printable(site.name.empty() ? site.source.label : fmt::format("{}, value '{}'", site.source.label, site.name));
}

std::string in_full(const Site& site) {
  return brief(site) + "\n" + (site.source.context.empty() ? "" : site.source.context + "\n");
}

std::string table_of(const std::vector<ComparedValue>& values, const std::string& heading) {
  Table table("<<>>><", "");
  table.add({heading, "type", "error", "relative", "own"});
  for (const ComparedValue& value : values) {
    table.add({printable(value.site.name.empty() ? value.site.source.label : value.site.name),
               describe(value.dtype, value.extents), number(value.total.absolute), number(value.total.relative),
               number(value.own.relative), value.total.is_within() ? "" : "differs"});
  }
  return table.text();
}

/// What a quantisation costs at each value, as parts of its root mean square, and where most is lost.
std::string cost_text(const Comparison& comparison, Listing listing) {
  const auto percent = [](double part) { return fmt::format("{:.2f}%", 100 * part); };
  const auto name_of = [](const Site& site) { return printable(site.name.empty() ? site.source.label : site.name); };
  Table table("<<>><", "");
  table.add({"value", "type", "error", "own"});
  for (const ComparedValue& value : comparison.values) {
    if (listing != Listing::all && value.own.rms < kLeastCost && value.total.is_within()) continue;
    table.add({name_of(value.site), describe(value.dtype, value.extents), percent(value.total.rms),
               percent(value.own.rms), value.total.is_within() ? "" : "differs"});
  }
  std::string text = table.text() + "\n";
  for (const ComparedValue& output : comparison.outputs)
    text += fmt::format("With {}, output '{}' is off by {} of its root mean square.\n", comparison.quantization,
                        name_of(output.site), percent(output.total.rms));
  const auto worst =
      std::ranges::max_element(comparison.values, {}, [](const ComparedValue& value) { return value.own.rms; });
  if (worst != comparison.values.end() && worst->own.rms > 0)
    text += fmt::format("The most that one step adds is {}, at {}.\n", percent(worst->own.rms), brief(worst->site));
  return text;
}

std::string stretch_text(const std::vector<Site>& stretch) {
  const auto shown = std::span(stretch).last(std::min(stretch.size(), kLongestStretch));
  const auto label = [](const Site& site) { return "    " + printable(site.source.label) + "\n"; };
  return (shown.size() < stretch.size() ? fmt::format("    {} before\n", counted(stretch.size() - shown.size(), "node"))
                                        : "") +
         join(shown, "", label);
}

std::string blame_text(const Difference& difference) {
  const bool is_alone = difference.stretch.size() <= 1;
  if (difference.blame == Blame::compiled) {
    return "  The error is its own: from the same operands, compiled code and the interpreter disagree.\n" +
           (is_alone ? ""
                     : fmt::format("  It was found at {}, by going through what is fused there:\n{}",
                                   brief(difference.value.site), stretch_text(difference.stretch)));
  }
  if (difference.blame == Blame::meaning) {
    return is_alone ? "  The error is its own: from the saved operands, the interpreter does not give the saved value "
                      "either.\n"
                    : "  From the saved values before it, the interpreter does not give this one either. To narrow it "
                      "down, save the\n  results of these:\n" +
                          stretch_text(difference.stretch);
  }
  std::string text =
      fmt::format("  The error is inherited: its own is {}, but it magnifies or adds to smaller ones before it.\n",
                  number(difference.value.own.relative));
  if (const std::optional<ComparedValue>& largest = difference.largest_before)
    text += fmt::format("  The largest of those is {}, at {}.\n", number(largest->own.relative), brief(largest->site));
  return text;
}

std::string difference_text(const Difference& difference) {
  const Deviation& error = difference.error;
  return fmt::format("First difference: {}  {} outside the tolerance, by up to {} ({} relative); {}.\n{}",
                     in_full(difference.culprit),
                     counted(error.outside, "element") + (error.outside == 1 ? " is" : " are"), number(error.absolute),
                     number(error.relative), error.worst, blame_text(difference));
}

std::string birth_text(const Birth& birth) {
  const char* kind = birth.kind == NonFinite::nan ? "NaN" : "infinity";
  const std::string subject = birth.feeds_nan ? "It reads an infinity, which"
                              : birth.output.empty()
                                  ? "A NaN that reaches no output"
                                  : fmt::format("The {} in output '{}'", kind, printable(birth.output));
  return fmt::format("{} is born at {}  {}.\n", subject, in_full(birth.site), birth.detail);
}

Json to_json(const Site& site) {
  return {{"name", site.name}, {"node", site.source.label}, {"context", site.source.context}};
}

Json to_json(const Deviation& error) {
  return {{"absolute", error.absolute},
          {"relative", error.relative},
          {"outside", error.outside},
          {"worst", error.worst},
          {"rms", error.rms}};
}

Json to_json(const ComparedValue& value) {
  return {
      {"name", value.site.name},   {"node", value.site.source.label}, {"type", describe(value.dtype, value.extents)},
      {"stored", value.is_stored}, {"error", to_json(value.total)},   {"own", to_json(value.own)}};
}

Json to_json(const Birth& birth) {
  Json object = to_json(birth.site);
  object.update({{"kind", birth.kind == NonFinite::nan ? "nan" : "infinity"},
                 {"detail", birth.detail},
                 {"output", birth.output}});
  return object;
}

template <typename Item>
Json array_of(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(to_json(item));
  return array;
}

Json to_json(const Difference& difference) {
  Json object = to_json(difference.culprit);
  object.update({{"blame", kBlames[static_cast<size_t>(difference.blame)]},
                 {"error", to_json(difference.error)},
                 {"found_at", to_json(difference.value)},
                 {"stretch", array_of(difference.stretch)},
                 {"largest_before", difference.largest_before ? to_json(*difference.largest_before) : Json()}});
  return object;
}

std::string agreement_text(const Comparison& comparison, Listing listing) {
  std::vector<std::string> parts;
  if (listing == Listing::all) parts.push_back(table_of(comparison.values, "value"));
  if (!comparison.outputs.empty()) parts.push_back(table_of(comparison.outputs, "output"));
  parts.push_back(
      fmt::format("Compared {} with {}, at --rtol {} --atol {}{}.\n", counted(std::ssize(comparison.values), "value"),
                  comparison.is_against_saved ? "the saved ones" : "the interpreter's", comparison.tolerance.relative,
                  comparison.tolerance.absolute, comparison.difference ? "" : ": they agree"));
  return join(parts, "\n");
}

}  // namespace

std::string comparison_text(const Comparison& comparison, Listing listing) {
  std::vector<std::string> parts = {comparison.quantization.empty() ? agreement_text(comparison, listing)
                                                                    : cost_text(comparison, listing)};
  if (comparison.difference) parts.push_back(difference_text(*comparison.difference));
  if (!comparison.births.empty()) parts.push_back(join(comparison.births, "", birth_text));
  return join(parts, "\n");
}

std::string comparison_json(const Comparison& comparison) {
  const Json object = {{"version", 1},
                       {"against", comparison.is_against_saved ? "saved" : "interpreter"},
                       {"quantize", comparison.quantization.empty() ? "none" : comparison.quantization},
                       {"rtol", comparison.tolerance.relative},
                       {"atol", comparison.tolerance.absolute},
                       {"difference", comparison.difference ? to_json(*comparison.difference) : Json()},
                       {"births", array_of(comparison.births)},
                       {"outputs", array_of(comparison.outputs)},
                       {"values", array_of(comparison.values)},
                       {"unmatched", comparison.unmatched}};
  return object.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tenon::cli
