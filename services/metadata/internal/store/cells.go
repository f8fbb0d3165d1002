package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/stats"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// cellsInMemory bounds a summing up when a label has a value for every turn. Only tests change it.
var cellsInMemory = 20_000

// summing begins a transaction that a frozen process cannot keep open, and the cells locked, for good.
var summing = pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10min'"}

// SumUp makes the cells of each hour and day that has ended by a time, and has had facts since they were last made.
// They are made anew, so no fact can count twice. It returns early if another replica is at it.
func (s *Store) SumUp(ctx context.Context, endedBy time.Time) error {
	for {
		err := pgx.BeginTxFunc(ctx, s.scans, summing, func(tx pgx.Tx) error { return s.sumUpNext(ctx, tx, endedBy) })
		if errors.Is(err, ErrNotFound) {
			return nil
		} else if err != nil {
			return fmt.Errorf("sum up facts: %w", err)
		}
	}
}

func (s *Store) sumUpNext(ctx context.Context, tx pgx.Tx, endedBy time.Time) error {
	queries := db.New(tx)
	if locked, err := queries.TryLockCells(ctx); err != nil {
		return err
	} else if !locked {
		return ErrNotFound
	}
	next, err := queries.GetNextStaleCells(ctx, endedBy)
	if err != nil {
		return err
	}
	// The marks go before the facts are read. So a fact that is missed has a mark that stays.
	if err := queries.ClearCells(ctx, db.ClearCellsParams(next)); err != nil {
		return err
	}
	piece := pieceOf(next)
	if err := s.makeCells(ctx, tx, piece); err != nil || piece.Span == stats.Day {
		return err
	}
	return queries.MarkCellsStale(ctx, db.MarkCellsStaleParams{Hours: int16(stats.Day), StartTime: piece.Since.Truncate(stats.Day.Duration())})
}

// makeCells reads on another connection, so that it can write meanwhile.
func (s *Store) makeCells(ctx context.Context, tx pgx.Tx, piece stats.Piece) error {
	var cube stats.Cube
	spill := func(above int) error {
		if cube.Len() <= above {
			return nil
		}
		return writeCells(ctx, tx, piece, cube.Take())
	}
	reading := scan{
		fact: func(tenant uuid.UUID, fact *spindlev1.TurnFact) error {
			cube.AddFact(tenant, fact)
			return spill(cellsInMemory)
		},
		cell: func(_ time.Time, cell stats.Cell) error { return errors.Join(cube.AddCell(cell), spill(cellsInMemory)) },
	}
	source := stats.Piece{Span: piece.Span.Finer(), Since: piece.Since, Until: piece.Until}
	if err := pgx.BeginTxFunc(ctx, s.scans, scanning, func(other pgx.Tx) error { return reading.read(ctx, other, source) }); err != nil {
		return err
	}
	return spill(0)
}

func writeCells(ctx context.Context, tx pgx.Tx, piece stats.Piece, cells []stats.Cell) error {
	_, err := tx.CopyFrom(ctx, pgx.Identifier{"metadata", "cells"}, []string{"hours", "start_time", "tenant_id", "facet", "value", "data"},
		pgx.CopyFromSlice(len(cells), func(i int) ([]any, error) {
			cell := cells[i]
			return []any{int16(piece.Span), piece.Since, cell.Tenant, []byte(cell.Facet), []byte(cell.Value), cell.Data}, nil
		}))
	return err
}
