#include "results.hpp"

#include <cmath>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace {

std::string with_commas(double number) {
    std::string digits = std::to_string(std::llround(number));
    for (size_t at = digits.size(); at > 3; at -= 3) {
        digits.insert(at - 3, ",");
    }
    return digits;
}

std::string ratio(double slower, double ours) {
    std::ostringstream text;
    text << std::fixed << std::setprecision(slower / ours < 2 ? 2 : 1) << slower / ours << "x";
    return text.str();
}

} // namespace

void Results::add(const std::string &row, const std::string &column, double nanoseconds) {
    if (std::find(rows_.begin(), rows_.end(), row) == rows_.end()) {
        rows_.push_back(row);
    }
    samples_[{row, column}].push_back(nanoseconds);
}

std::optional<double> Results::median(const std::string &row, const std::string &column) const {
    const auto found = samples_.find({row, column});
    return found == samples_.end() ? std::nullopt : std::optional(quantile(found->second, 0.5));
}

std::optional<std::pair<double, std::string>>
Results::fastest_peer(const std::string &row, const std::vector<std::string> &columns) const {
    std::optional<std::pair<double, std::string>> fastest;
    for (size_t i = 1; i < columns.size(); i++) {
        const auto time = median(row, columns[i]);
        if (time && (!fastest || *time < fastest->first)) {
            fastest = {*time, columns[i]};
        }
    }
    return fastest;
}

void Results::print_comparison(const std::vector<std::string> &columns) const {
    if (rows_.empty()) {
        return;
    }
    std::string rule = "|---|--:|--:|";
    std::cout << "| Work, in ns |";
    for (const auto &column : columns) {
        std::cout << " " << column << " |";
        rule += "--:|";
    }
    std::cout << " Against " << columns[1] << " | Against the fastest |\n" << rule << "\n";
    for (const auto &row : rows_) {
        std::cout << "| " << row << " |";
        for (const auto &column : columns) {
            const auto time = median(row, column);
            std::cout << " " << (time ? with_commas(*time) : "") << " |";
        }
        const auto ours = median(row, columns[0]);
        const auto second = median(row, columns[1]);
        const auto fastest = fastest_peer(row, columns);
        std::cout << " " << (ours && second ? ratio(*second, *ours) : "") << " | "
                  << (ours && fastest ? ratio(fastest->first, *ours) : "") << " |\n";
    }
    std::cout << std::endl;
}

void Results::print_list(const std::string &column) const {
    if (std::none_of(rows_.begin(), rows_.end(),
                     [&](const auto &row) { return median(row, column).has_value(); })) {
        return;
    }
    std::cout << "| " << column << " | ns |\n|---|--:|\n";
    for (const auto &row : rows_) {
        if (const auto time = median(row, column)) {
            std::cout << "| " << row << " | " << with_commas(*time) << " |\n";
        }
    }
    std::cout << std::endl;
}

void Results::write_chart(const std::string &path, const std::vector<std::string> &rows,
                          const std::vector<std::string> &columns) const {
    constexpr double kLeft = 250;
    constexpr double kBar = 330;
    std::ofstream svg(path);
    svg << "<svg xmlns='http://www.w3.org/2000/svg' width='820' height='" << 50 + rows.size() * 46
        << "' font-family='sans-serif' font-size='13'>\n<rect width='100%' height='100%' "
           "fill='white'/>\n"
        << "<text x='10' y='22' font-weight='bold'>Nanoseconds an operation, beside the fastest "
           "peer "
        << "(shorter is better; each pair has its own scale)</text>\n";
    double top = 40;
    for (const auto &row : rows) {
        const auto ours = median(row, columns[0]);
        const auto peer = fastest_peer(row, columns);
        if (!ours || !peer) {
            continue;
        }
        const auto bar = [&](double y, double time, const std::string &name, const char *colour) {
            const double width = kBar * time / std::max(*ours, peer->first);
            svg << "<rect x='" << kLeft << "' y='" << y << "' width='" << width
                << "' height='16' fill='" << colour << "'/><text x='" << kLeft + width + 6
                << "' y='" << y + 13 << "'>" << with_commas(time) << " " << name << "</text>\n";
        };
        svg << "<text x='10' y='" << top + 22 << "'>" << row << "</text>\n";
        bar(top, *ours, columns[0] + " (" + ratio(peer->first, *ours) + ")", "#1a6fb5");
        bar(top + 18, peer->first, peer->second, "#b0b0b0");
        top += 46;
    }
    svg << "</svg>\n";
    require(svg.good(), "write the chart");
}
