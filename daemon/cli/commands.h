/* Every top-level command. main.c lists them in the order of --help. */
#pragma once

#include "cli/command.h"

extern const Command command_check_config;
