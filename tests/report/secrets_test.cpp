#include "report/secrets.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "base/random.h"
#include "base/text.h"
#include "report/shell_command.h"

namespace cnnbench::report {
namespace {

using testing::HasSubstr;
using testing::Not;

// The words stand between | here.
std::string shown(std::string_view command) {
  return join(CommandSecrets(split(command, '|')).shown_words(), "|");
}

std::string with_secret(std::string_view command, std::string_view secret) {
  return join(split(command, '#'), secret);
}

TEST(Secrets, AreHiddenWhereverLaunchersTakeThem) {
  for (const char* command :
       {"srun|--export=ALL,HF_TOKEN=#,OMP_NUM_THREADS=4|-n|2", "srun|--export|A=1,DB_PASSWORD=#,PATH",
        "docker|run|--env=TOKEN=#|-e|AWS_SECRET_ACCESS_KEY=#|-eAPIKEY=#|image",
        "mpirun|-x|WANDB_API_KEY=#|-x|OTHER_TOKEN|program",
        "mpiexec|-genv|TOKEN|#|-env|PGPASSWORD|#|-genv|I_MPI_PIN|1",
        "/usr/bin/env|-i|A=1|CNNBENCH_JOB_TOKEN=#|program", "token=#|program",
        "launch|--password|#|--api-key=#|--accessToken|#|--no-auth|program", "sshpass|-p|#|ssh|-p|2222|host",
        "curl|-u|me:#|-H|Authorization: Bearer #",
        "launch|https://me:#@host/a?b=1&token=#&c=2|https://#@host/repo",
        "env|https_proxy=http://me:#@proxy:3128|OPTIONS=--token=#",
        R"(launch|--config={"user": "me", "password": "#"})", R"(bash|-c|TOKEN=# exec "$@"|--)",
        R"(bash|-lc|export A=1 HF_TOKEN='#'; run --secret "#" && b)",
        R"(ssh|host|sh -c 'cd /x; KEY="#" run')"}) {
    for (const char* secret : {"x", "hunter2secret", "Zm9v+YmFy=="}) {
      EXPECT_EQ(shown(with_secret(command, secret)), with_secret(command, "..."));
      const std::string line = shell_command(split(with_secret(command, "hunter2"), '|'));
      EXPECT_THAT(command_without_secrets(line), Not(HasSubstr("hunter2")));
    }
  }
  EXPECT_EQ(shown("env|TOKEN=a b,C=d|--password=a b"), "env|TOKEN=...|--password=...");
  EXPECT_EQ(shown("run|-e|A_TOKEN|hunter2|-e|B_TOKEN|tensorflow"),
            "run|-e|A_TOKEN|...|-e|B_TOKEN|tensorflow");
  EXPECT_EQ(shown("srun|--export=TOKEN=a&B,b,C=1"), "srun|--export=TOKEN=...,C=1");
  EXPECT_EQ(shown("env|DB=x7Kq9zLm2|TF_VAR_db=hunter2|run"), "env|DB=...|TF_VAR_db=...|run");
  EXPECT_EQ(shown("ssh|host|TF_VAR_db=hunter2|DB=swordfish"), "ssh|host|TF_VAR_db=...|DB=...");
  EXPECT_EQ(shown("run|hf_AbCdEfGhIjKlMnOpQrStUvWx|hf_models_of_last_summer"),
            "run|...|hf_models_of_last_summer");
}

TEST(Secrets, LeaveOtherWordsAlone) {
  for (const char* command :
       {"mpirun|--map-by|slot:PE=4|--map-by|ppr:2:socket:pe=8|--mca|btl_tcp_if_include|enp3s0f0|-x|HF_TOKEN|-"
        "np|2",
        "env|OMP_NUM_THREADS=4|CUDA_VISIBLE_DEVICES=GPU-8932f937-d72c|KMP_AFFINITY=granularity=fine,compact,"
        "1,0",
        "env|MY_SETTING=fast|A=1|LD_PRELOAD=libjemalloc.so.2|TOKENIZERS_PARALLELISM=false|MAX_TOKENS=512",
        "env|NCCL_IB_PKEY=2|TOKEN_FILE=/run/token|TLS_KEY=/dev/null|USE_AUTH=true|MODEL=resnet152|PWD=/x",
        "srun|--export=ALL,UCX_NET_DEVICES=mlx5_0:1|--gres=gpu:a100:4|--job-name=nightly2024run|--cpu-bind="
        "cores",
        "docker|run|-u|1000:1000|-p|80:80|--mount|type=bind,source=volume2024,target=/"
        "d|--password-stdin|image",
        "apptainer|exec|docker://ubuntu:24.04@sha256:0123abcd|ssh://me@host/x|https://host:8080/a@b",
        "ssh|-o|StrictHostKeyChecking=no|-o|PasswordAuthentication=no|me@host",
        R"(bash|-c|TOKEN=$(cat file) KEY="$KEY" exec "$@"|--)",
        "mpirun|--map-by|socket:PE=4:OVERSUBSCRIBE|-x|NET=resnet50v2|-x|A=resnet152|-x|B=production",
        "systemd-run|-p|NUMAPolicy=preferred|-p|CPUSchedulingPolicy=background|ssh|-o|IPQoS=reliability",
        "srun|--wckey=vision|--export=RUN_NAME=august2025,AUTH_TIMEOUT=30,TOKEN_LIMIT=512,WHERE=node017",
        "cnnbench|--disable_passes=winograd|--label=a b"}) {
    EXPECT_EQ(shown(command), command);
    const std::string line = shell_command(split(command, '|'));
    EXPECT_EQ(command_without_secrets(line), line);
  }
}

TEST(Secrets, AreScrubbedFromWhatTheCommandPrints) {
  setenv("SECRETS_TEST_TOKEN", "from the shell", 1);
  CommandSecrets secrets(split("env|TOKEN=hunter2|KEY=x|SITE=amsterdam|run|from the shell", '|'));
  secrets.add_environment();
  unsetenv("SECRETS_TEST_TOKEN");
  EXPECT_EQ(secrets.scrubbed("bad hunter2; KEY=x SITE=amsterdam exits; amsterdam; from the shell"),
            "bad ...; KEY=... SITE=... exits; amsterdam; ...");
  EXPECT_EQ(join(secrets.shown_words(), " "), "env TOKEN=... KEY=... SITE=... run ...");
  EXPECT_THAT(join(secrets.identifying_words(), " "), HasSubstr("TOKEN=... KEY=... SITE=amsterdam"));
}

TEST(Secrets, SurviveAnyText) {
  const std::vector<std::string> pieces =
      split("TOKEN|=|=|,| | |'|\"|\\|:|://|@|-|--|-p|env|-genv|curl|-u|;|A|b|\n|\xFF", '|');
  Random random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> words(random.below(4));
    for (std::string& word : words) {
      for (int64_t count = random.below(12); count > 0; --count) {
        word += pieces[random.below(std::ssize(pieces))];
      }
    }
    words.insert(words.end(), {"run", "run", "--token=hunter2"});
    const CommandSecrets secrets(words);
    ASSERT_EQ(secrets.shown_words().size(), words.size());
    ASSERT_THAT(secrets.shown_words().back(), Not(HasSubstr("hunter2")));
  }
}

}  // namespace
}  // namespace cnnbench::report
