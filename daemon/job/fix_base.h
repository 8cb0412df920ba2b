/* The branch that a checkout's work would merge into, for the `merge` fixer. */
#pragma once

#include "base/json.h"
#include "git/checkout.h"

/* Sets "base_ref" and "base_tip" in the memory, if the checkout has such a branch. It fetches nothing. */
void base_branch_recall(const Checkout *checkout, json_t *memory);
