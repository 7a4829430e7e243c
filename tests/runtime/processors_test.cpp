#include "runtime/processors.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace tenon::runtime {
namespace {

/// A folder that stands for the cgroup file system.
class Cgroups : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void write(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = folder_ / "root" / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }

  int quota(const std::string& membership) const {
    write("membership", membership);
    return tenon_cgroup_quota((folder_ / "root/membership").c_str(), (folder_ / "root").c_str());
  }

 private:
  std::filesystem::path folder_ = testing::TempDir() + "tenon-cgroups-" + std::to_string(getpid());
};

TEST_F(Cgroups, Version2RoundsUpAndTakesTheTightestAncestor) {
  write("outer/inner/cpu.max", "max 100000\n");
  EXPECT_EQ(quota("0::/outer/inner\n"), 0);
  write("outer/inner/cpu.max", "450000 100000\n");
  EXPECT_EQ(quota("0::/outer/inner\n"), 5);
  write("outer/cpu.max", "50000 100000\n");
  EXPECT_EQ(quota("0::/outer/inner\n"), 1);
}

TEST_F(Cgroups, AContainerSeesItsOwnGroupAsTheRoot) {
  write("cpu.max", "300000 100000\n");
  EXPECT_EQ(quota("0::/\n"), 3);
  EXPECT_EQ(quota("0::/named/by/the/host\n"), 3);
}

TEST_F(Cgroups, Version1ReadsTheControllersFolder) {
  const std::string membership = "5:memory:/job\n4:cpu,cpuacct:/job\n1:name=systemd:/job\n";
  write("cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  write("cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota(membership), 0);
  write("cpu,cpuacct/job/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(quota(membership), 2);
}

TEST_F(Cgroups, WhatCannotBeReadSetsNoQuota) {
  write("cpu.max", "100000 0\n");
  EXPECT_EQ(quota("no colons\n0::/\n"), 0);
  EXPECT_EQ(tenon_cgroup_quota("", ""), 0);
}

}  // namespace
}  // namespace tenon::runtime
