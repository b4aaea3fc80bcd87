#pragma once

// The build reads the project's version from these three lines.
#define ROPEWALK_VERSION_MAJOR 1
#define ROPEWALK_VERSION_MINOR 1
#define ROPEWALK_VERSION_PATCH 0
