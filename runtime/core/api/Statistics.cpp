#include "core/api/Statistics.h"

#include "core/Support.h"

#include <cmath>
#include <iomanip>

namespace pumice {
namespace {

std::string spell(const std::string &text) {
  std::ostringstream json;
  json << '"' << std::hex << std::setfill('0');
  for (char letter : text) {
    if (static_cast<unsigned char>(letter) < ' ' || letter == '"' || letter == '\\')
      json << "\\u" << std::setw(4) << int{letter};
    else
      json << letter;
  }
  return json.str() + '"';
}

std::string spell(double number) {
  return std::isfinite(number) ? concat(std::setprecision(15), number) : "null";
}

template <typename Members>
std::string spellObject(const Members &members) {
  auto spellMember = [](const auto &member) {
    return concat(spell(member.first), ": ", spell(member.second));
  };
  return concat("{", join(members, ", ", spellMember), "}");
}

} // namespace

std::string toJson(const Statistics &statistics) {
  auto spellKernel = [](const KernelStatistics &each) {
    return concat(R"({"kernel": )", spell(each.kernel), R"(, "figures": )",
                  spellObject(each.figures), R"(, "listings": )", spellObject(each.listings), "}");
  };
  return concat("[", join(statistics, ",\n ", spellKernel), "]\n");
}

} // namespace pumice
