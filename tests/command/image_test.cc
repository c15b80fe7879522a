// The cache of emulated boards and `boardtap board`, with recipes that fetch and boot nothing.
#include "link/emulated/image.h"

#include <csignal>
#include <filesystem>
#include <future>

#include "base/failure.h"
#include "link/wait.h"
#include "support/command.h"
#include "support/stand_in.h"

namespace boardtap::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Images : public testing::Test {
 protected:
  void recipe(const std::string& make, const std::string& vmlinux = "") const {
    home_.write("boards/toy.sh",
                "cd \"$2\"; echo \"$1\" >>../../../calls\n"
                "case $1 in make) echo k1 >kernel-id; " +
                    make + ";; vmlinux) " + vmlinux + ";; esac");
  }
  std::string calls() const { return file_text(home_.path() + "/calls"); }
  fs::path make() const { return link::make_image("toy", options_); }

  Scratch home_;
  Variable cache_{"XDG_CACHE_HOME", home_.path()};
  Variable state_{"BOARDTAP_STATE", home_.path() + "/state"};
  std::string shown_;
  link::Options options_{.boards = home_.path() + "/boards",
                         .progress = [this](const std::string& line) { shown_ += line + "\n"; }};
};

TEST_F(Images, AreMadeOnceForEachRecipe) {
  recipe("echo halfway");
  const fs::path first = make();
  EXPECT_THAT(shown_, HasSubstr("toy: halfway\n"));
  home_.write("boards/other.sh", "");
  EXPECT_EQ(make(), first);
  EXPECT_EQ(calls(), "make\n");
  home_.write("boards/common/init", "changed");
  EXPECT_NE(make(), first);
}

TEST_F(Images, TwoMakersAtOnceMakeOne) {
  recipe("sleep 0.3");
  auto other = std::async(std::launch::async,
                          [this] { return link::make_image("toy", {.boards = options_.boards}); });
  EXPECT_EQ(make(), other.get());
  EXPECT_EQ(calls(), "make\n");
}

TEST_F(Images, AFailedRecipeLeavesNone) {
  recipe("exit 1");
  EXPECT_THAT([this] { make(); }, ThrowsMessage<Failure>("cannot make the board toy"));
  EXPECT_FALSE(exists(link::image_folder("toy", options_)));
}

TEST_F(Images, AVmlinuxIsFetchedOnlyOnDemand) {
  recipe("", "echo elf >vmlinux");
  EXPECT_EQ(link::find_vmlinux("toy", make(), false, options_), std::nullopt);
  const fs::path vmlinux = link::find_vmlinux("toy", make(), true, options_).value_or("");
  EXPECT_EQ(file_text(vmlinux), "elf\n");
  EXPECT_EQ(link::find_vmlinux("toy", make(), false, options_), vmlinux);
  EXPECT_EQ(calls(), "make\nvmlinux\n");
}

TEST_F(Images, OneWhoseKernelTheMirrorHasDroppedIsMadeAgain) {
  recipe("", "exit 66");
  EXPECT_THAT([this] { link::find_vmlinux("toy", make(), true, options_); },
              ThrowsMessage<Failure>(HasSubstr("no longer has the vmlinux of toy's kernel, k1")));
  make();
  EXPECT_EQ(calls(), "make\nvmlinux\nmake\n");
}

TEST_F(Images, AMissingEmulatorIsNamed) {
  recipe("echo qemu-system-toy >emulator");
  EXPECT_THAT([this] { link::connect("qemu:toy", options_); },
              ThrowsMessage<Failure>("qemu-system-toy is not installed"));
}

TEST_F(Images, ABoardThatDoesNotBootIsReported) {
  recipe("echo false >emulator");
  EXPECT_THAT([this] { link::connect("qemu:toy", options_); },
              ThrowsMessage<Failure>("the board toy did not boot"));
}

class OwnKernel : public Images {
 protected:
  // The whole error, with its notes.
  std::string refusal(const std::string& file) const {
    try {
      link::connect("qemu:toy,kernel=" + file, options_);
    } catch (const Failure& failure) {
      return failure.what() + testing::PrintToString(failure.notes());
    }
    return "";
  }
  std::string image(size_t offset, const std::string& magic) const {
    return home_.write("image", std::string(offset, '\0') + magic + std::string(64, '\0'));
  }
  std::string zimage() const { return image(0x24, "\x18\x28\x6f\x01"); }
};

TEST_F(OwnKernel, ThatCannotBeReadIsRefusedBeforeTheBoardIsMade) {
  recipe("");
  EXPECT_THAT(refusal("/no/such"), HasSubstr("cannot read the kernel /no/such: No such file"));
  EXPECT_THAT(refusal("/"), HasSubstr("it is not a regular file"));
  EXPECT_THAT(refusal(""), HasSubstr("name a zImage or an Image"));
  EXPECT_FALSE(exists(link::image_folder("toy", options_)));
}

TEST_F(OwnKernel, MustBeAnImageForTheBoardsCpu) {
  recipe("echo qemu-system-arm >emulator");
  EXPECT_THAT(refusal(image(0, "\177ELF")), AllOf(HasSubstr("an ELF file"), HasSubstr("zImage")));
  EXPECT_THAT(refusal(image(0x38, "ARMd")), HasSubstr("it is a 64-bit kernel"));
  EXPECT_THAT(refusal(image(0, "\x27\x05\x19\x56")), HasSubstr("it is a uImage"));
  EXPECT_THAT(refusal(home_.write("empty", "")), HasSubstr("it is not a kernel image"));
  recipe("echo qemu-system-aarch64 >emulator");
  EXPECT_THAT(refusal(zimage()), AllOf(HasSubstr("it is a 32-bit kernel"), HasSubstr("Image.gz")));
}

TEST_F(OwnKernel, ThatPanicsIsGivenUpAtOnceWithItsLastWordsAndWhatItNeeds) {
  const std::string emulator = home_.write_script(
      "emulator",
      "echo \"booting $2\"; printf 'Kernel panic: no root\\nregisters\\n'; exec sleep 900");
  recipe("printf '%s\\n' " + emulator + " -kernel kernel >emulator");
  const link::Deadline deadline(std::chrono::minutes(1));
  EXPECT_THAT(refusal(zimage()),
              AllOf(HasSubstr("booting " + zimage()), HasSubstr("no root"),
                    testing::Not(HasSubstr("registers")), HasSubstr("BLK_DEV_INITRD")));
  EXPECT_FALSE(deadline.passed());
}

class BoardCommand : public Images {};

TEST_F(BoardCommand, NamesAMissingTool) {
  for (const char* tool : {"bash", "dirname", "realpath", "mkdir", "rm", "cpio", "ssh-keygen"}) {
    fs::create_symlink(fs::path("/usr/bin") / tool, fs::path(home_.path()) / tool);
  }
  EXPECT_THAT(run_boardtap({"board", "start", "armv7"}, {.environment = {"PATH=" + home_.path()}}),
              FailsWith("mmdebstrap is not installed: install Debian's package mmdebstrap"));
}

TEST_F(BoardCommand, ListsAndStopsBoardsThatAreNotRunning) {
  EXPECT_THAT(run_boardtap({"board", "list"}),
              Prints(AllOf(HasSubstr("arm64       not made yet\n"),
                           HasSubstr("armv7       not made yet\n"))));
  EXPECT_THAT(run_boardtap({"board", "stop", "armv7"}), Prints(""));
}

TEST_F(BoardCommand, DoesNotTrustAStaleProcessId) {
  Job bystander({"sleep", "600"});
  home_.write("state/armv7/alive", "");
  home_.write("state/armv7/state", "armv7\n22\n" + std::to_string(bystander.pid()) + "\n");
  EXPECT_EQ(run_boardtap({"board", "stop", "armv7"}).err, "armv7: not running\n");
  bystander.signal(SIGTERM);
  EXPECT_EQ(bystander.finish().status, 128 + SIGTERM);
}

TEST_F(BoardCommand, RefusesBadWords) {
  EXPECT_THAT(run_boardtap({"board"}), FailsWith("start, stop, shell or list"));
  EXPECT_THAT(run_boardtap({"board", "boot", "armv7"}), FailsWith("'boot' is not start"));
  EXPECT_THAT(run_boardtap({"board", "start"}), FailsWith("name a board"));
  EXPECT_THAT(run_boardtap({"board", "stop", "armv7", "arm64"}), FailsWith("unexpected 'arm64'"));
  EXPECT_THAT(run_boardtap({"board", "start", "arm7"}),
              AllOf(FailsWith("no emulated board 'arm7'"), FailsWith("arm64-16k, armv6, armv7,")));
}

}  // namespace
}  // namespace boardtap::test
