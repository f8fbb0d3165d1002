package rules

import (
	"fmt"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

const (
	// operand names the meter, in a way that no file can spell.
	operand = "<operand>"
	// maxJoined bounds the elements and bytes that a file's uses of + go through.
	maxJoined         = 1 << 18
	maxUntrustedSteps = 100_000
)

// CompileUntrusted is Compile for files that a model may have written. Starlark bounds steps and not memory, so these
// may use only what cannot grow: strings, lists, names, +, loops, functions of their own, and the three of rule files.
func CompileUntrusted(files ...File) (Set, error) {
	return compile(files, translateUntrusted, maxUntrustedSteps)
}

func translateUntrusted(file *syntax.File, isPredeclared func(string) bool) (*starlark.Program, error) {
	var refused syntax.Node
	var joins []*syntax.BinaryExpr
	syntax.Walk(file, func(node syntax.Node) bool {
		if refused == nil && !bounded(node) {
			refused = node
		}
		if join, is := node.(*syntax.BinaryExpr); is && join.Op == syntax.PLUS {
			joins = append(joins, join)
		}
		return refused == nil
	})
	if refused != nil {
		return nil, fmt.Errorf("%s: a project's rules may use only strings, lists, names, +, for, def, and calls of those or of prefix_rule", syntax.Start(refused))
	}
	for _, join := range joins {
		metered := func(value syntax.Expr) syntax.Expr {
			return &syntax.CallExpr{Fn: &syntax.Ident{NamePos: join.OpPos, Name: operand}, Lparen: join.OpPos, Args: []syntax.Expr{value}, Rparen: join.OpPos}
		}
		join.X, join.Y = metered(join.X), metered(join.Y)
	}
	return starlark.FileProgram(file, isPredeclared)
}

func bounded(node syntax.Node) bool {
	switch node := node.(type) {
	case nil, *syntax.File, *syntax.ExprStmt, *syntax.CallExpr, *syntax.ListExpr, *syntax.TupleExpr, *syntax.ParenExpr,
		*syntax.ForStmt, *syntax.ForClause, *syntax.Comprehension, *syntax.DefStmt, *syntax.ReturnStmt:
		return true
	case *syntax.Literal:
		return node.Token == syntax.STRING
	case *syntax.Ident:
		return node.Name == "None" || !starlark.Universe.Has(node.Name)
	case *syntax.AssignStmt:
		return node.Op == syntax.EQ
	case *syntax.BinaryExpr:
		return node.Op == syntax.EQ || node.Op == syntax.PLUS // The first names an argument.
	default:
		return false
	}
}

// meter returns a function that hands each value back, until they have been too long together.
func meter() *starlark.Builtin {
	joined := 0
	return starlark.NewBuiltin(operand, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
		if joined += max(starlark.Len(args[0]), 0); joined > maxJoined {
			return nil, fmt.Errorf("+ has joined more than %d elements", maxJoined)
		}
		return args[0], nil
	})
}
