#include "textflag.h"

#define SYS_clone3 435

// The child has a new stack, so its argument is carried over in a register.

// func cloneProcess(args *cloneArgs, size uintptr, m *memory) int
TEXT ·cloneProcess(SB), NOSPLIT, $16-32
	MOVD args+0(FP), R0
	MOVD size+8(FP), R1
	MOVD m+16(FP), R9
	MOVD $SYS_clone3, R8
	SVC
	CBZ  R0, child
	MOVD R0, ret+24(FP)
	RET

child:
	MOVD R9, 8(RSP)
	CALL ·enterProcess(SB)
	UNDEF

// func cloneCommand(args *cloneArgs, size uintptr, m *memory, pass0, pass1 uint64) int
TEXT ·cloneCommand(SB), NOSPLIT, $16-48
	MOVD args+0(FP), R0
	MOVD size+8(FP), R1
	MOVD m+16(FP), R9
	MOVD pass0+24(FP), R2
	MOVD pass1+32(FP), R3
	MOVD $SYS_clone3, R8
	SVC
	CBZ  R0, child
	MOVD R0, ret+40(FP)
	RET

child:
	MOVD R9, 8(RSP)
	CALL ·enterCommand(SB)
	UNDEF
