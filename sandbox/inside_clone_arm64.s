#include "textflag.h"

// func clone3(args *cloneArgs, size uintptr) int
TEXT ·clone3(SB), NOSPLIT, $0-24
	MOVD args+0(FP), R0
	MOVD size+8(FP), R1
	MOVD $435, R8
	SVC
	CBZ  R0, child
	MOVD R0, ret+16(FP)
	RET

child:
	BL ·becomeCommand(SB)
	UNDEF
