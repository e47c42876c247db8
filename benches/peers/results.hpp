// Collects timings, and reports their medians.
#pragma once

#include "workload.hpp"

#include <map>
#include <optional>

class Results {
public:
    void add(const std::string &row, const std::string &column, double nanoseconds);
    [[nodiscard]] std::optional<double> median(const std::string &row,
                                               const std::string &column) const;

    // Markdown: the first column beside its peers, with its ratio to the second and to the fastest.
    void print_comparison(const std::vector<std::string> &columns) const;
    // Markdown: one column alone.
    void print_list(const std::string &column) const;
    // SVG: for each of these rows, the first column beside its fastest peer.
    void write_chart(const std::string &path, const std::vector<std::string> &rows,
                     const std::vector<std::string> &columns) const;

private:
    [[nodiscard]] std::optional<std::pair<double, std::string>>
    fastest_peer(const std::string &row, const std::vector<std::string> &columns) const;

    std::vector<std::string> rows_;
    std::map<std::pair<std::string, std::string>, std::vector<double>> samples_;
};

void compare_with_peers(const Settings &settings);
void time_sharing(const Settings &settings);
void time_surface(const Settings &settings);
