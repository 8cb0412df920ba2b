/* A patch that makes what is tested the new expectation passes whether or not the code is right. */
#pragma once

#include "stages/fixers/fixer.h"

/* Flags each file of the patch, and lists its old and new values in the attempt's details. */
int expectations_flag(Attempt *attempt, const Patch *patch, Error *err);
