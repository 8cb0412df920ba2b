/* Acting as a profile, and the calls about profiles. */
#pragma once

#include "web/calls/calls.h"

/* Sets call->profile, and narrows call->roles, if the request names a "profile" or the caller is bound to one. */
int call_assume_profile(Call *call, Error *err);
/* -EINVAL unless the call is made as one. */
int call_profile_require(const Call *call, Error *err);
/* -EALREADY once its budget is spent. Inside a transaction. */
int call_budget_require(const Call *call, Error *err);

/* The one that the call is made as, or null. */
int call_profile(Call *call, Error *err);
int call_profile_list(Call *call, Error *err);
/* Adds the fields of a ProfileCharge, but for "submissions", to its usage, and answers as call_profile(). */
int call_charge(Call *call, Error *err);
